"""A first look: curl fetches a file through the stack, then a brief run of the HTTP benchmark."""

from dataclasses import replace

from rich.console import Console
from rich.text import Text

from pillion_lab.errors import LabError
from pillion_lab.experiments.contenders import PILLION
from pillion_lab.experiments.experiment import Settings
from pillion_lab.experiments.http import HTTP, SERVER_LOADS
from pillion_lab.experiments.stage import BODY, fresh_stage
from pillion_lab.kernel_tcp import KernelTcpWatch
from pillion_lab.requirements import require_commands


def _show_command(console: Console, host: str, command: str) -> None:
    console.print(Text.assemble((f"{host}$ ", "dim"), (command, "bold")), soft_wrap=True)


def _fetch_with_curl(console: Console, settings: Settings) -> None:
    with fresh_stage(settings) as stage:
        watch = KernelTcpWatch(stage.testbed.dut)
        server = PILLION.start(stage, True)
        _show_command(console, "server", server.process.command)
        console.print(Text(server.process.stderr), soft_wrap=True)

        curl = ["curl", "-sSi", "--max-time", "10", stage.url]
        _show_command(console, "client", " ".join(curl))
        response = stage.testbed.peer.run(curl).stdout
        console.print(Text(response))
        if not response.endswith(BODY.decode()):
            raise LabError(f"curl got the wrong body from {server.process.describe()}")
        watch.verify()
        server.stop()
    console.print("The server's kernel counted no TCP segment: Pillion carried them all.\n")


def run_demo(console: Console, settings: Settings) -> bool:
    """Returns whether every point was measured."""
    settings = replace(settings, loads=tuple(load.name for load in SERVER_LOADS))
    HTTP.check(settings)
    require_commands("curl")

    console.print("Two network namespaces, joined by a veth pair.\n")
    _fetch_with_curl(console, settings)
    console.print("A brief benchmark follows. `pillion-lab run http` is the full one.\n")
    outcome = HTTP.run(settings)
    console.print("", outcome.summary)
    return outcome.complete
