"""Pillion and its peers on the device under test, each with all the inventory's cores."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pillion_lab.errors import LabError
from pillion_lab.gate.record import PILLION
from pillion_lab.hardware.inventory import Inventory
from pillion_lab.hardware.machine import Machine
from pillion_lab.hardware.machines import Machines, at_once
from pillion_lab.hardware.tuning import pin_interrupts
from pillion_lab.host import Argument
from pillion_lab.httpd import Httpd
from pillion_lab.process import Process
from pillion_lab.waiting import wait_until

URING, SOCKETS = "io_uring", "sockets"
PROGRAMS = {PILLION: "pillion-httpd", URING: "pillion-uring-server", SOCKETS: "pillion-httpd"}
PAGE = "index.html"
# It holds 1000, and the kernel does not share them out evenly.
_URING_CONNECTIONS_A_CORE = 700
_REACHABLE_SECONDS = 60


def linux_servers(inventory: Inventory) -> list[str]:
    plan = inventory.plan
    connections = plan.connections * len(inventory.generators)
    fits = connections <= _URING_CONNECTIONS_A_CORE * len(inventory.dut.cores)
    return [URING, SOCKETS] if fits and plan.family == 4 else [SOCKETS]


def wait_until_reachable(machines: Machines) -> None:
    """A switch may stay closed for a while after the link has come back."""
    plan = machines.inventory.plan

    def wait(generator: Machine) -> None:
        def connects() -> bool:
            try:
                generator.connect(machines.dut.address(plan.family), plan.port, timeout=1).close()
            except OSError:
                return False
            return True

        what = f"{generator.name} to reach port {plan.port}, which a firewall may close"
        wait_until(connects, what, _REACHABLE_SECONDS)

    machines.wait_for_links()
    pin_interrupts(machines.dut)
    at_once(wait, machines.linux_generators)


def start_pillion(machines: Machines, root: Path, *more: Argument) -> Httpd:
    """`root` is on the device under test. It fails rather than run in another mode."""
    dut, plan = machines.dut, machines.inventory.plan
    arguments = ["--cores", str(len(dut.member.cores)), *more]
    server = Httpd(
        dut,
        root,
        dut.scratch,
        xdp_mode=plan.xdp,
        port=plan.port,
        arguments=[*arguments, "--zero-copy"] if plan.zero_copy else arguments,
        cpus=dut.member.cores,
    )
    wait_until_reachable(machines)
    return server


def pillion_status(dut: Machine) -> dict[str, Any]:
    """What `pillion status` says of the one program on the interface."""
    command: list[Argument] = [dut.program("pillion"), "status", "--dev", dut.interface.name]
    programs: list[dict[str, Any]] = json.loads(dut.run([*command, "--json"]).stdout)["programs"]
    if len(programs) != 1:
        raise LabError(f"{len(programs)} Pillion programs use {dut.interface.name}, not one")
    return programs[0]


def _start_on_linux(machines: Machines, server: str, root: Path) -> list[Process]:
    dut, cores = machines.dut, machines.dut.member.cores
    command: list[Argument] = [
        dut.program(PROGRAMS[server]),
        "--port",
        machines.inventory.plan.port,
    ]
    if server == URING:
        command += ["--file", root / PAGE, *(["--share"] if len(cores) > 1 else [])]
        processes = [dut.start(command, cpus=[core]) for core in cores]
    else:
        command += ["--io", "kernel", "--root", root, "--cores", len(cores)]
        processes = [dut.start(command, cpus=cores)]
    for process in processes:
        process.wait_for_line("listening on")
    wait_until_reachable(machines)
    return processes


@contextmanager
def serving(machines: Machines, server: str, root: Path, *, drop_udp: bool) -> Iterator[None]:
    """Raises LabError at the end if the server went wrong."""
    if server == PILLION:
        httpd = start_pillion(machines, root, *(["--drop-udp"] if drop_udp else []))
        yield
        httpd.stop()
    else:
        processes = _start_on_linux(machines, server, root)
        yield
        for process in processes:
            process.stop()
