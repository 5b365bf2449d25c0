"""What in a machine's state would spoil a measurement, and its cure."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pillion_lab.hardware.inventory import Member
from pillion_lab.hardware.survey import State, cpu_list

_BUSY_LOAD = 1.0


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))


def as_if_tuned(member: Member, state: State) -> State:
    """So that nobody is advised to ask for what the inventory asks for already."""
    tuning = member.tuning
    governors = dict.fromkeys(map(str, member.cores), tuning.governor) if tuning.governor else {}
    keeps_queues = member.queues in (None, state.queues)
    return replace(
        state,
        governors=state.governors | governors,
        irqbalance=[] if tuning.stop_irqbalance else state.irqbalance,
        interrupts=[] if tuning.pin_interrupts else state.interrupts,
        queues=member.queues or state.queues,
        rss_table=state.rss_table if keeps_queues else [],
    )


def about_any_machine(member: Member, state: State) -> Iterator[str]:
    governors = {core: state.governors.get(str(core), "performance") for core in member.cores}
    if slow := [core for core, governor in governors.items() if governor != "performance"]:
        yield (
            f"the governor of CPU {_listed(slow)} is {governors[slow[0]]}, so its speed varies: "
            'set tuning.governor = "performance"'
        )
    if state.load_average > _BUSY_LOAD:
        yield f"the load average is {state.load_average:g}: stop what else runs there"
    if "on" in (state.pause.get("RX"), state.pause.get("TX")):
        yield f"pause frames hide loss: run `ethtool -A {member.interface} rx off tx off`"


def about_the_dut(dut: Member, state: State) -> Iterator[str]:
    if state.irqbalance:
        yield "irqbalance may move the interrupts: set tuning.stop_irqbalance = true"
    if astray := [
        interrupt.number
        for interrupt in state.interrupts
        if interrupt.queue < state.queues
        and cpu_list(interrupt.cpus) != [dut.core_of_queue(interrupt.queue)]
    ]:
        yield (
            f"interrupt {_listed(astray)} is not on the core of its queue's worker: "
            "set tuning.pin_interrupts = true"
        )
    if state.queues % len(dut.cores):
        yield (
            f"{state.queues} queues do not divide among {len(dut.cores)} cores: "
            f"set queues = {len(dut.cores)}"
        )
    shares = [Counter(state.rss_table)[queue] for queue in range(state.queues)]
    if max(shares, default=0) - min(shares, default=0) > 1:
        yield f"RSS favours some queues: run `ethtool -X {dut.interface} default`"
    if shared := [core for core in dut.cores if core not in state.isolated]:
        yield f"CPU {_listed(shared)} is not isolated: boot with isolcpus="
    if twins := [core for core in dut.cores if len(state.siblings.get(str(core), ())) > 1]:
        yield f"CPU {_listed(twins)} has a hyperthread: boot with nosmt"
    near = state.nodes.get(str(state.nic_node), dut.cores)
    if far := [core for core in dut.cores if core not in near]:
        yield f"CPU {_listed(far)} is far from the NIC: choose cores of node {state.nic_node}"
    if "mitigations=off" in state.command_line.split():
        yield "mitigations are off, so the figures are above a usual machine's"
