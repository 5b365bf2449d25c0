"""Reads what a machine is and how it is set up, changing nothing."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from pillion_lab.hardware.machine import Machine

CPUS = "/sys/devices/system/cpu"
PCI_DEVICES = "/sys/bus/pci/devices"
_QUEUE_NAME = re.compile(r"(?:rx|tx|comp|input|output|fp)[-.]?(\d+)(?:@\S+)?$", re.I)


@dataclass(frozen=True)
class Interrupt:
    number: int
    queue: int
    cpus: str


@dataclass(frozen=True)
class Identity:
    """What stays the same from one run to the next."""

    machine_id: str
    """A hash, since systemd asks that the id itself be kept private."""
    architecture: str
    cpu: str
    kernel: str
    driver: str
    driver_version: str
    firmware: str
    bus: str


@dataclass(frozen=True)
class State:
    """None stands for what the machine or the driver does not tell."""

    command_line: str
    online: list[int]
    isolated: list[int]
    nodes: dict[str, list[int]]
    siblings: dict[str, list[int]]
    governors: dict[str, str]
    hyperthreading: str | None
    mitigations: dict[str, str]
    load_average: float
    irqbalance: list[int]
    """The ids of its processes that are not stopped."""
    interrupts: list[Interrupt]
    nic_node: int | None
    megabits: int | None
    mtu: int | None
    queues: int
    channels: dict[str, int]
    most_channels: dict[str, int]
    rss_table: list[int]
    rss_key: str | None
    features: dict[str, str]
    pause: dict[str, str]
    rings: dict[str, int]
    coalescing: dict[str, str]


def cpu_list(text: str) -> list[int]:
    """From the kernel's notation, such as 0-3,8."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", text)
    return [cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)]


def ip_json(machine: Machine, *words: str) -> list[dict[str, Any]]:
    """Empty if ip(8) fails, as it does for a missing route."""
    return list(json.loads(machine.run(["ip", "-json", *words], check=False).stdout or "[]"))


def _ethtool(machine: Machine, option: str) -> str:
    return machine.run(["ethtool", option, machine.interface.name], check=False).stdout


def _pairs(text: str) -> dict[str, str]:
    return dict(re.findall(r"^[ \t]*([^:\n]+):[ \t]+(\S.*)$", text, re.M))


def _most_and_current(text: str) -> tuple[dict[str, int], dict[str, int]]:
    def numbers(part: str) -> dict[str, int]:
        return {name.lower(): int(value) for name, value in _pairs(part).items() if value.isdigit()}

    most, _, current = text.partition("Current hardware settings")
    return numbers(most), numbers(current)


def _by_number(files: Mapping[str, str]) -> dict[str, str]:
    return {re.findall(r"\d+", path)[0]: text for path, text in sorted(files.items())}


def _known_number(text: str | None) -> int | None:
    return int(text) if text and text.isdigit() else None


def queue_interrupts(machine: Machine) -> list[Interrupt]:
    """Drivers name them after the interface or, like mlx5 and virtio, after the device."""
    name = machine.interface.name
    device = f"/sys/class/net/{name}/device"
    vectors = machine.files(f"{device}/msi_irqs/*", f"{device}/../msi_irqs/*")
    if own := [path for path in vectors if ".." not in path]:
        vectors = dict.fromkeys(own, "")
    numbers = {PurePosixPath(path).name for path in vectors}
    affinities = _by_number(machine.files("/proc/irq/*/smp_affinity_list"))
    table = machine.files("/proc/interrupts").get("/proc/interrupts", "")
    return [
        Interrupt(int(number), int(queue[1]), affinities[number])
        for number, label in re.findall(r"^\s*(\d+):.*\s(\S+)$", table, re.M)
        if (number in numbers or f"-{name}-" in f"-{label}")
        and number in affinities
        and "fdir" not in label
        and (queue := _QUEUE_NAME.search(label))
    ]


def _running_irqbalance(machine: Machine) -> list[int]:
    stats = machine.files("/proc/[0-9]*/stat").values()
    return [int(stat.split()[0]) for stat in stats if re.match(r"\d+ \(irqbalance\) [^TZ]", stat)]


def pci_driver(machine: Machine) -> str:
    """Of a port that the inventory names by its PCI address."""
    uevent = "".join(machine.files(f"{PCI_DEVICES}/{machine.interface.name}/uevent").values())
    return "".join(re.findall(r"^DRIVER=(.+)", uevent, re.M))


def identify(machine: Machine) -> Identity:
    files = machine.files("/etc/machine-id", "/proc/cpuinfo", "/proc/sys/kernel/hostname")
    own_id = files.get("/etc/machine-id") or files["/proc/sys/kernel/hostname"]
    model = re.search(r"^(?:model name|CPU part)\s*: (.+)", files["/proc/cpuinfo"], re.M)
    kernel, architecture = machine.run(["uname", "-rm"]).stdout.split()
    driver = _pairs(_ethtool(machine, "--driver"))
    if machine.member.is_dpdk:
        driver = {"driver": pci_driver(machine), "bus-info": machine.interface.name}
    return Identity(
        machine_id=hashlib.sha256(f"pillion {own_id}".encode()).hexdigest()[:16],
        architecture=architecture,
        cpu=model[1] if model else "",
        kernel=kernel,
        driver=driver.get("driver", ""),
        driver_version=driver.get("version", ""),
        firmware=driver.get("firmware-version", ""),
        bus=driver.get("bus-info", ""),
    )


def survey(machine: Machine) -> State:
    nic = f"/sys/class/net/{machine.interface.name}"
    single = machine.files(
        *("/proc/cmdline", "/proc/loadavg"),
        *(f"{CPUS}/{name}" for name in ("online", "isolated", "smt/control")),
        *(f"{nic}/{name}" for name in ("speed", "mtu", "device/numa_node")),
    )

    def cpu_lists(pattern: str) -> dict[str, list[int]]:
        return {key: cpu_list(text) for key, text in _by_number(machine.files(pattern)).items()}

    mitigations = machine.files(f"{CPUS}/vulnerabilities/*")
    most_channels, channels = _most_and_current(_ethtool(machine, "--show-channels"))
    rss = _ethtool(machine, "--show-rxfh")
    key = re.search(r"^RSS hash key:\n([0-9a-f:]+)$", rss, re.M)
    return State(
        command_line=single.get("/proc/cmdline", ""),
        online=cpu_list(single[f"{CPUS}/online"]),
        isolated=cpu_list(single.get(f"{CPUS}/isolated", "")),
        nodes=cpu_lists("/sys/devices/system/node/node*/cpulist"),
        siblings=cpu_lists(f"{CPUS}/cpu*/topology/thread_siblings_list"),
        governors=_by_number(machine.files(f"{CPUS}/cpu[0-9]*/cpufreq/scaling_governor")),
        hyperthreading=single.get(f"{CPUS}/smt/control"),
        mitigations={PurePosixPath(path).name: text for path, text in sorted(mitigations.items())},
        load_average=float(single["/proc/loadavg"].split()[0]),
        irqbalance=_running_irqbalance(machine),
        interrupts=queue_interrupts(machine),
        nic_node=_known_number(single.get(f"{nic}/device/numa_node")),
        megabits=_known_number(single.get(f"{nic}/speed")),
        mtu=_known_number(single.get(f"{nic}/mtu")),
        queues=machine.run(["ls", f"{nic}/queues"], check=False).stdout.count("rx-"),
        channels=channels,
        most_channels=most_channels,
        rss_table=list(map(int, " ".join(re.findall(r"^ +\d+: ([ \d]+)$", rss, re.M)).split())),
        rss_key=key[1] if key else None,
        features=_pairs(_ethtool(machine, "--show-features")),
        pause=_pairs(_ethtool(machine, "--show-pause")),
        rings=_most_and_current(_ethtool(machine, "--show-ring"))[1],
        coalescing=_pairs(_ethtool(machine, "--show-coalesce")),
    )
