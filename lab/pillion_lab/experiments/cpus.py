"""Which CPUs a measurement runs on, and how busy they are."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from pillion_lab.errors import UnavailableError

_IDLE_AND_IOWAIT = slice(4, 6)


@dataclass(frozen=True)
class Cpus:
    server: int
    client: int


@dataclass(frozen=True)
class CpuUse:
    """Shares of the time, from 0 to 1."""

    server: float
    client: float


def choose_cpus() -> Cpus:
    """The first two that this process may use."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise UnavailableError(
            f"the server and the client need a CPU each, and only CPU {allowed[0]} is allowed: "
            "widen the affinity (taskset, docker --cpuset-cpus), or use a larger machine"
        )
    return Cpus(server=allowed[0], client=allowed[1])


def cpu_mask(cpu: int) -> str:
    """One CPU as sysfs takes it: hexadecimal, with a comma after every 32 bits."""
    return f"{1 << cpu % 32:x}" + ",00000000" * (cpu // 32)


def let_preempt(thread: int) -> None:
    """It then runs as soon as it wakes, also beside a program that spins."""
    try:
        os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(1))
    except PermissionError:
        raise UnavailableError(
            "real-time scheduling is refused: it needs CAP_SYS_NICE, and a cgroup that allows it"
        ) from None


def _idle_seconds(cpu: int) -> float:
    lines = map(str.split, Path("/proc/stat").read_text().splitlines())
    fields = next(fields for fields in lines if fields[0] == f"cpu{cpu}")
    return sum(map(int, fields[_IDLE_AND_IOWAIT])) / os.sysconf("SC_CLK_TCK")


def watch_cpus(cpus: Cpus, seconds: float) -> CpuUse:
    """Sleep, and return the share of that time which was not idle.

    That includes softirqs, which no process is charged for, and whatever else ran on the CPU.
    """
    before = {cpu: _idle_seconds(cpu) for cpu in (cpus.server, cpus.client)}
    start = time.monotonic()
    time.sleep(seconds)
    elapsed = time.monotonic() - start

    def use(cpu: int) -> float:
        return max(0, 1 - (_idle_seconds(cpu) - before[cpu]) / elapsed)

    return CpuUse(server=use(cpus.server), client=use(cpus.client))
