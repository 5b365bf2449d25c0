"""An inventory's machines, from the first connection to their restoration."""

import os
import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pillion_lab.errors import LabError
from pillion_lab.hardware import advice, refusals, tuning
from pillion_lab.hardware.inventory import Inventory, Member, refusal
from pillion_lab.hardware.machine import Machine
from pillion_lab.hardware.ssh import ssh_channel
from pillion_lab.hardware.survey import Identity, State, identify, ip_json, survey
from pillion_lab.interrupts import uninterrupted, unwinding_on_signals
from pillion_lab.requirements import require_commands
from pillion_lab.waiting import wait_until

CLAIM_DIRECTORY = "/run/pillion-hardware"
_LINK_SECONDS = 30
_T = TypeVar("_T")
_R = TypeVar("_R")


class RestorationError(LabError):
    """A machine may not be as it was."""


def at_once(work: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    listed = list(items)
    with ThreadPoolExecutor(max(len(listed), 1)) as threads:
        return list(threads.map(work, listed))


class Machines:
    """Made by open_machines(). Nothing is changed before prepare()."""

    def __init__(self, inventory: Inventory, logs: Path, release: ExitStack) -> None:
        self.inventory = inventory
        self.identities: dict[str, Identity] = {}
        self.states: dict[str, State] = {}
        """As found, or after prepare() as tuned."""
        self.recovered: list[str] = []
        """What was undone for an earlier lab whose agent could not."""
        self._logs, self._release = logs, release
        self._holder = f"process {os.getpid()} on {socket.gethostname()} ({logs.name})"
        self._tuned = False
        self._connected: dict[str, Machine] = {}
        if problems := [
            line for lines in at_once(self._admit, inventory.members) for line in lines
        ]:
            raise refusal(f"the testbed {inventory.name}", problems + self.recovered)
        self.dut, *self.generators = self.all = [self._connected[m.name] for m in inventory.members]
        self.linux_generators = [each for each in self.generators if not each.member.is_dpdk]
        """Those whose port is an interface of their kernel."""
        cabled = at_once(self._miscabled, self.linux_generators)
        if problems := [line for lines in cabled for line in lines]:
            raise refusal(f"the testbed {inventory.name}", problems + self.recovered)

    def _admit(self, member: Member) -> list[str]:
        try:
            problems = list(self._problems_of(self._connect(member)))
        except (LabError, OSError) as error:
            problems = [str(error)]
        return [f"{member.name}: {problem}" for problem in problems]

    def _connect(self, member: Member) -> Machine:
        log = self._logs / f"{member.name}-ssh.log"
        opening = ssh_channel(member.name, member.login, log, self.inventory.lease)
        channel = self._release.enter_context(opening)
        if channel.directory.parent != Path(member.login.directory):
            raise LabError(f"directory is {member.login.directory}, where it cannot write")
        holder = f"{member.name} of {self.inventory.name}, for {self._holder}"
        answer = channel.call("claim", CLAIM_DIRECTORY, holder, seconds=channel.patience)
        if isinstance(answer, str):
            if answer.endswith(self._holder):
                raise LabError(f"it is the same machine as {answer.split()[0]}: list each once")
            raise LabError(f"another lab is using it as {answer}: wait for that to end")
        self.recovered += [f"{member.name}: undid for an earlier lab: {step}" for step in answer]
        self._connected[member.name] = Machine(member, self._logs, channel)
        return self._connected[member.name]

    def _problems_of(self, machine: Machine) -> Iterator[str]:
        member = machine.member
        yield from refusals.missing_commands(machine, *member.tools)
        if member.is_dpdk:
            yield from refusals.about_a_dpdk_port(machine)
        if missing := list(refusals.missing_commands(machine, "ip", "ethtool")):
            yield from missing
            return
        links = {link["ifname"]: link for link in ip_json(machine, "address", "show")}
        if member.interface not in links and not member.is_dpdk:
            yield f"there is no interface {member.interface}; it has {', '.join(links)}"
            return
        mac = member.mac or links[member.interface].get("address", "")
        machine.interface = replace(machine.interface, mac=mac)
        identity = self.identities[member.name] = identify(machine)
        state = self.states[member.name] = survey(machine)
        if not member.is_dpdk:
            yield from refusals.about_the_network(machine, self.inventory, links)
        yield from refusals.about_the_hardware(member, identity, state)
        yield from tuning.obstacles(machine, state)
        if member is self.inventory.dut:
            yield from refusals.about_the_port(machine, self.inventory.plan.port)

    def _miscabled(self, generator: Machine) -> list[str]:
        """Another machine may have the same address on the generator's link."""
        dut, name = self.dut.interface, generator.interface.name
        with suppress(OSError):
            generator.connect(dut.ipv4, self.inventory.plan.port, timeout=2).close()
        neighbours = ip_json(generator, "neighbour", "show", dut.ipv4, "dev", name)
        if (found := neighbours[0].get("lladdr") if neighbours else None) == dut.mac:
            return []
        return [
            f"{generator.name}: on {name}, {found or 'nothing'} answers for {dut.ipv4}, where "
            f"the device under test has {dut.mac}: check the cables"
        ]

    def warnings(self) -> list[str]:
        lines = [*self.recovered]
        for member in self.inventory.members:
            state = self.states[member.name]
            if not self._tuned:
                state = advice.as_if_tuned(member, state)
            found = [*advice.about_any_machine(member, state)]
            if member is self.inventory.dut:
                found += advice.about_the_dut(member, state)
            lines += [f"{member.name}: {line}" for line in found]
        return lines

    def prepare(self) -> None:
        """Apply the tuning, and keep the answers to spoofed sources on the link."""
        with uninterrupted():  # or a thread might make its change after the undo
            at_once(lambda machine: tuning.tune(machine, self.states[machine.name]), self.all)
        self.wait_for_links()
        for generator in self.generators:
            if sources := self.inventory.spoofed_by(generator.member):
                self._route_back(str(sources), generator)
        self.states = dict(at_once(lambda machine: (machine.name, survey(machine)), self.all))
        self._tuned = True

    def _route_back(self, sources: str, generator: Machine) -> None:
        family = self.inventory.plan.family
        routes, gateway = ["ip", f"-{family}", "route"], generator.address(family)
        undo, device = [*routes, "flush", "exact", sources], ["dev", self.dut.interface.name]
        if generator.member.is_dpdk:
            # TRex answers no ARP while it sends.
            neighbour = ["lladdr", generator.interface.mac, "nud", "permanent"]
            self.dut.change(
                ["ip", "neighbour", "replace", gateway, *device, *neighbour],
                undo=["ip", "neighbour", "flush", "to", gateway, *device, "nud", "permanent"],
            )
        else:
            # It may be a router, as hosts of containers are.
            generator.change([*routes, "add", "blackhole", sources], undo=undo)
        self.dut.change([*routes, "add", sources, "via", gateway, *device], undo=undo)
        [way] = ip_json(self.dut, "route", "get", sources.partition("/")[0]) or [{}]
        if way.get("dev") != self.dut.interface.name:
            raise LabError(f"dut: a routing rule sends {sources} elsewhere: see `ip rule`")

    def wait_for_links(self) -> None:
        """Many drivers take the link down for seconds when their queues or XDP change."""

        def wait(machine: Machine) -> None:
            path = f"/sys/class/net/{machine.interface.name}/carrier"
            what = f"the link of {machine.name} to come back"
            wait_until(lambda: machine.files(path).get(path) == "1", what, _LINK_SECONDS)

        at_once(wait, [self.dut, *self.linux_generators])

    def restore(self) -> None:
        """Every machine that can be reached, whatever happens on the others."""
        # No load may meet a machine that is being restored.
        for process in (each for machine in self.generators for each in machine.processes):
            with suppress(LabError):
                process.kill()
        failures = []
        for machine in self.all:
            try:
                machine.restore()
            except LabError as error:
                failures.append(str(error))
                if not machine.channel.connected:
                    lease = self.inventory.lease
                    failures.append(f"{machine.name} restores itself {lease:g} s after the cut")
        if failures:
            raise RestorationError("\n".join(failures))


@contextmanager
def open_machines(inventory: Inventory) -> Iterator[Machines]:
    """Refuses a wrong inventory. When the block ends, in any way, the machines are as before."""
    require_commands("ssh")
    with unwinding_on_signals():
        release = ExitStack()
        try:
            logs = release.enter_context(tempfile.TemporaryDirectory(prefix="pillion-hw-"))
            machines = Machines(inventory, Path(logs), release)
            release.callback(machines.restore)
            yield machines
        finally:
            with uninterrupted():
                release.close()
