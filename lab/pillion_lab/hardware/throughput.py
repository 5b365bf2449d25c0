"""RFC 2544's search through Pillion's scrubber, which sends each frame back to its generator."""

from dataclasses import replace
from pathlib import Path

from pillion_lab.errors import LabError
from pillion_lab.hardware.machines import Machines
from pillion_lab.hardware.plan import SEARCH_TOOLS, Rfc2544
from pillion_lab.hardware.senders import Senders
from pillion_lab.hardware.servers import start_pillion
from pillion_lab.host import Argument
from pillion_lab.traffic.generator import HIGHEST_RATE
from pillion_lab.traffic.loads import LOADS, PacketLoad
from pillion_lab.traffic.rfc2544 import Throughput, find_throughput, line_rate, trials_with


def search_throughput(
    machines: Machines, senders: Senders, root: Path, wanted: Rfc2544, size: int
) -> Throughput:
    dut, sender, flood = machines.dut, senders.first_with(SEARCH_TOOLS), LOADS["udp-flood"]
    assert isinstance(flood, PacketLoad)
    load, target = flood.sized(size), replace(sender.target, vlan=wanted.vlans[0])
    speeds = [machines.states[name].megabits for name in (dut.name, sender.name)]
    lines = [line_rate(speed * 1e6, load, target) for speed in speeds if speed]

    server = start_pillion(machines, root)  # the scrubber goes with its pipeline
    scrub: list[Argument] = [dut.program("pillion"), "scrub", "add", "--dev", dut.interface.name]
    dut.run([*scrub, *wanted.vlans, "--next-hop", sender.generator.host.interface.mac])
    with senders.blaming(sender):
        trials = trials_with(sender.generator, load, target, wanted.search)
        line = min(lines, default=HIGHEST_RATE)
        found = find_throughput(trials, line, wanted.search, wanted.highest_rate)
    senders.credit(sender, sum(trial.sent for trial in found.trials))
    server.stop()
    if not found.rate:
        raise LabError(
            f"no rate passed, because of the {found.limit}: see that the link carries "
            f"VLAN {wanted.vlans[0]} to the device under test, and {wanted.vlans[1]} back"
        )
    return found
