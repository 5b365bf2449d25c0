"""The clients, and what each asks of a server."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pillion_lab.errors import LabError
from pillion_lab.experiments.cpus import CpuUse, watch_cpus
from pillion_lab.experiments.samples import Sample
from pillion_lab.experiments.stage import Stage
from pillion_lab.host import Argument
from pillion_lab.process import Process
from pillion_lab.programs import find_program

_KEPT_CONNECTIONS = 128
_SHORT_CONNECTIONS = 64
_LONGEST_WARM_UP = 0.3
_FEWEST_LONE_REQUESTS = 20
_MOST_LONE_REQUESTS = 100_000
_SERIAL_REQUESTS_A_SECOND = 2500
_GRACE_SECONDS = 20


@dataclass(frozen=True)
class Load:
    name: str
    label: str
    program: str
    keep_alive: bool
    client: Callable[["Load", Stage], Sample]
    is_latency: bool = False

    @property
    def unit(self) -> str:
        return "µs" if self.is_latency else "requests/s"

    def measure(self, stage: Stage) -> Sample:
        """Raises LabError unless every response was right."""
        return self.client(self, stage)


def _start(load: Load, stage: Stage, *arguments: Argument) -> Process:
    return stage.testbed.peer.start(
        [find_program(load.program), "--expect", stage.file, *arguments, stage.url],
        cpus=[stage.settings.cpus.client],
    )


def _start_closed_loop(load: Load, stage: Stage, *arguments: Argument) -> Process:
    shape = ["-c", _KEPT_CONNECTIONS] if load.keep_alive else ["-c", _SHORT_CONNECTIONS, "--close"]
    link = ["--dev", stage.testbed.peer.interface.name, "--xdp", stage.settings.xdp]
    return _start(load, stage, *link, *map(str, shape), "-d", stage.settings.seconds, *arguments)


def _report_of(client: Process, seconds: float) -> dict[str, Any]:
    if client.wait(seconds + _GRACE_SECONDS) != 0:
        raise LabError("the client failed")
    try:
        report: dict[str, Any] = json.loads(client.stdout)
    except json.JSONDecodeError:
        raise LabError("the client's report is not JSON") from None
    if report.get("errors") or not report.get("requests"):
        raise LabError("the client had errors, or no answer")
    return report


def _start_with_warm_up(load: Load, stage: Stage) -> Process:
    warm_up = min(_LONGEST_WARM_UP, stage.settings.seconds / 4)
    return _start_closed_loop(load, stage, "--warm-up", warm_up)


def start_canned(load: Load, stage: Stage) -> Process:
    """Returns when the canned client has warmed up."""
    client = _start_with_warm_up(load, stage)
    client.wait_for_line("measuring")
    return client


def canned_rate(load: Load, stage: Stage) -> float:
    """The rate alone, for a sample so short that watching it would disturb it.

    One stall of the machine can fill such a sample, so silence is a rate of 0 and no error.
    """
    client = _start_with_warm_up(load, stage)
    client.wait(stage.settings.seconds + _GRACE_SECONDS)
    with suppress(json.JSONDecodeError):
        if (report := json.loads(client.stdout))["requests"] == report["errors"] == 0:
            return 0
    return float(_report_of(client, stage.settings.seconds)["requests_per_second"])


def watch_canned(stage: Stage) -> CpuUse:
    seconds = stage.settings.seconds
    # The start is noticed a little late, and the watch must end before the load does.
    return watch_cpus(stage.settings.cpus, max(seconds - 0.1, seconds / 2))


def canned_sample(report: Mapping[str, Any], use: CpuUse) -> Sample:
    return Sample(
        value=report["requests_per_second"],
        requests=report["requests"],
        server_cpu=use.server,
        client_cpu=report["busy"],
        client_backlog=report["backlog"],
        retransmissions=report["retransmissions"],
    )


def _canned_client(load: Load, stage: Stage) -> Sample:
    client = start_canned(load, stage)
    use = watch_canned(stage)
    return canned_sample(_report_of(client, stage.settings.seconds), use)


def _pillion_load(load: Load, stage: Stage) -> Sample:
    seconds = stage.settings.seconds
    client = _start_closed_loop(load, stage, "--json")
    # It does not say when it has started, so only the later part of its run is watched.
    time.sleep(seconds / 4)
    use = watch_cpus(stage.settings.cpus, seconds * 3 / 4)
    report = _report_of(client, seconds)
    return Sample(
        value=report["requests_per_second"],
        requests=report["requests"],
        server_cpu=use.server,
        client_cpu=use.client,
    )


def _probe(load: Load, stage: Stage, requests: float, pause: float) -> Sample:
    count = min(max(round(requests), _FEWEST_LONE_REQUESTS), _MOST_LONE_REQUESTS)
    client = _start(load, stage, "-n", count, "--pause", pause)
    report = _report_of(client, 2 * count * pause + stage.settings.seconds)
    return Sample(value=report["median_us"], requests=report["requests"], p99_us=report["p99_us"])


def _probe_after_pauses(load: Load, stage: Stage) -> Sample:
    pause = stage.settings.pause
    return _probe(load, stage, stage.settings.seconds / 4 / pause, pause)


def _probe_without_pauses(load: Load, stage: Stage) -> Sample:
    return _probe(load, stage, stage.settings.seconds * _SERIAL_REQUESTS_A_SECOND, 0)


KEEP_ALIVE = Load("keep-alive", "keep-alive", "pillion-canned-client", True, _canned_client)
CLOSE = Load("close", "connection per request", "pillion-canned-client", False, _canned_client)
LONE = Load("lone", "lone request", "pillion-probe", True, _probe_after_pauses, is_latency=True)
SERIAL = Load(
    "serial", "lone, no pause", "pillion-probe", True, _probe_without_pauses, is_latency=True
)
LOAD_KEEP_ALIVE = Load(
    "load-keep-alive", "pillion-load, keep-alive", "pillion-load", True, _pillion_load
)
LOAD_CLOSE = Load(
    "load-close", "pillion-load, connection per request", "pillion-load", False, _pillion_load
)
