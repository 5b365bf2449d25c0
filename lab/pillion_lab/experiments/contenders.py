"""The servers that are compared, and how each is started."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from pillion_lab.experiments.cpus import cpu_mask
from pillion_lab.experiments.stage import Stage
from pillion_lab.host import Argument
from pillion_lab.httpd import Httpd
from pillion_lab.nginx import Nginx
from pillion_lab.process import Process
from pillion_lab.programs import find_program
from pillion_lab.requirements import require_commands


class Server(Protocol):
    process: Process

    def stop(self) -> None:
        """Raise LabError if the server went wrong."""


@dataclass(frozen=True)
class Contender:
    name: str
    label: str
    family: str
    """Set-ups of one server share a family, which is credited with the best of them."""
    on_kernel_tcp: bool
    check: Callable[[], object]
    """Raises UnavailableError if a program is missing."""
    start: Callable[[Stage, bool], Server]
    """Returns a server that is ready. It is told whether connections will be kept alive."""


class _CannedServer:
    def __init__(self, stage: Stage, program: str, *arguments: Argument) -> None:
        self.process = stage.testbed.dut.start(
            [find_program(program), "--file", stage.file, *arguments],
            cpus=[stage.settings.cpus.server],
        )
        self.process.wait_for_line("listening on")

    def stop(self) -> None:
        self.process.stop()


def _start_pillion(
    build: Path | None, arguments: Sequence[str], stage: Stage, _keep_alive: bool
) -> Server:
    return Httpd(
        stage.testbed.dut,
        stage.file.parent,
        stage.testbed.scratch,
        xdp_mode=stage.settings.xdp,
        cpus=[stage.settings.cpus.server],
        arguments=arguments,
        build=build,
    )


def _start_on_xdp(
    program: str, arguments: Sequence[str], stage: Stage, _keep_alive: bool
) -> Server:
    device = stage.testbed.dut.interface.name
    return _CannedServer(stage, program, "--dev", device, "--xdp", stage.settings.xdp, *arguments)


def _start_uring(stage: Stage, _keep_alive: bool) -> Server:
    return _CannedServer(stage, "pillion-uring-server")


def _start_nginx(stage: Stage, keep_alive: bool) -> Server:
    # A tiny file is cheaper to copy, but only sendfile's cork lets the FIN ride on the response.
    return Nginx(
        stage.testbed.dut,
        stage.file.parent,
        stage.testbed.scratch,
        cpus=[stage.settings.cpus.server],
        sendfile=not keep_alive,
    )


def with_rps(plain: Contender) -> Contender:
    """The same server, with the kernel's receive work moved from the sender's CPU to its own."""

    def start(stage: Stage, keep_alive: bool) -> Server:
        dut = stage.testbed.dut
        setting = f"/sys/class/net/{dut.interface.name}/queues/rx-0/rps_cpus"
        dut.run(["sh", "-c", f"echo {cpu_mask(stage.settings.cpus.server)} >{setting}"])
        return plain.start(stage, keep_alive)

    return replace(plain, name=f"{plain.name}-rps", label=f"{plain.label}, RPS", start=start)


def pillion(name: str, label: str, build: Path | None, *arguments: str) -> Contender:
    check = partial(find_program, "pillion-httpd", build)
    return Contender(name, label, name, False, check, partial(_start_pillion, build, arguments))


def _canned_on_xdp(name: str, label: str, program: str, *arguments: str) -> Contender:
    check = partial(find_program, program)
    return Contender(name, label, name, False, check, partial(_start_on_xdp, program, arguments))


def floor(*arguments: str) -> Contender:
    return _canned_on_xdp("floor", "the floor", "pillion-floor", *arguments)


def other_pillion(build: Path) -> Contender:
    return pillion("other-build", "other build", build)


PILLION = pillion("pillion", "Pillion", None)
FLOOR = floor()
NATIVE_API = _canned_on_xdp("native", "native API", "pillion-native-server")
MTCP_API = _canned_on_xdp("mtcp", "mTCP's API", "pillion-mtcp-server")
URING = Contender(
    name="uring",
    label="io_uring",
    family="uring",
    on_kernel_tcp=True,
    check=partial(find_program, "pillion-uring-server"),
    start=_start_uring,
)
NGINX = Contender(
    name="nginx",
    label="nginx",
    family="nginx",
    on_kernel_tcp=True,
    check=partial(require_commands, "nginx"),
    start=_start_nginx,
)
ON_LINUX = (URING, with_rps(URING), NGINX, with_rps(NGINX))
