"""One sample of the canned client's loads, beside a flood that shares the client's CPU."""

import json
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pillion_lab.errors import LabError
from pillion_lab.experiments.contenders import Server
from pillion_lab.experiments.cpus import let_preempt
from pillion_lab.experiments.loads import (
    CLOSE,
    KEEP_ALIVE,
    Load,
    canned_sample,
    start_canned,
    watch_canned,
)
from pillion_lab.experiments.points import Point, serving
from pillion_lab.experiments.samples import Sample
from pillion_lab.experiments.stage import Stage
from pillion_lab.flood import Flood, FloodKind, FloodReport, let_xdp_tx_arrive, route_spoofed
from pillion_lab.httpd import Httpd
from pillion_lab.process import Process

FLOOD_RATE = 200_000
KINDS: tuple[FloodKind, ...] = ("udp", "syn", "ack", "rst")
BASES = (KEEP_ALIVE, CLOSE)
_GRACE_SECONDS = 20
_SECONDS_TO_START_COOKIES = 0.3


@dataclass(frozen=True)
class FloodSample(Sample):
    offered: float = 0
    """The flood's packets a second."""
    delivered: float = 0
    """Those that the server's interface had room for."""
    answered: float = 0
    """Answers a second to spoofed sources that reached the peer."""
    packets: int = 0
    """All that were delivered, the warm-up's included. So too for the next three."""
    cookies: int = 0
    """SYN cookies that XDP sent, or Linux."""
    dropped_udp: int = 0
    """By Pillion's XDP program."""
    lost_connections: int = 0
    resident_idle: int = 0
    """The server's resident bytes before the flood, after the warm-up, and at the end."""
    resident_warm: int = 0
    resident_end: int = 0


def load_name(kind: FloodKind | None, base: Load) -> str:
    return f"{kind or 'calm'}-{base.name}"


def _beside(kind: FloodKind | None, base: Load) -> Load:
    label = f"{base.label}, {kind.upper() if kind else 'no'} flood"
    return replace(base, name=load_name(kind, base), label=label)


FLOOD_OF = {_beside(kind, base): kind for base in BASES for kind in (None, *KINDS)}
"""The loads, each with the flood that serve_under_flood adds to it."""


def _start_flood(stage: Stage, kind: FloodKind) -> Flood:
    seconds, cpu = stage.settings.seconds + _GRACE_SECONDS, stage.settings.cpus.client
    flood = Flood(stage.testbed, kind, rate=FLOOD_RATE, seconds=seconds, cpus=[cpu])
    let_preempt(flood.process.pid)
    if kind == "syn":
        time.sleep(_SECONDS_TO_START_COOKIES)
    return flood


def _resident_bytes(process: Process) -> int:
    summary = Path(f"/proc/{process.pid}/smaps_rollup").read_text() if process.running else ""
    if not (found := re.search(r"^Rss:\s*(\d+) kB", summary, re.M)):
        raise LabError("the server ended under load")
    return int(found[1]) * 1024


def _report_of(client: Process) -> dict[str, Any]:
    """To lose connections, or all service, is a result. A wrong answer is a failure."""
    client.wait(_GRACE_SECONDS)
    try:
        report: dict[str, Any] = json.loads(client.stdout)
    except json.JSONDecodeError:
        raise LabError("the client failed") from None
    if report["bad_heads"] or report["wrong_bodies"]:
        raise LabError("the client got wrong answers")
    return report


def _defences(server: Server, stage: Stage) -> tuple[int, int]:
    """Cookies sent, and UDP dropped."""
    if isinstance(server, Httpd):
        counters = server.counters()
        return counters["xdp_sent_syn_cookie"], counters["xdp_dropped_udp"]
    return stage.testbed.dut.tcp_counters()["SyncookiesSent"], 0


def serve_under_flood(point: Point, stage: Stage) -> FloodSample:
    route_spoofed(stage.testbed)
    let_xdp_tx_arrive(stage.testbed)
    with serving(point, stage) as server:
        idle = _resident_bytes(server.process)
        flood = _start_flood(stage, kind) if (kind := FLOOD_OF[point.load]) else None
        client = start_canned(point.load, stage)
        warm = _resident_bytes(server.process)
        use = watch_canned(stage)
        report = _report_of(client)
        sent = flood.stop() if flood else FloodReport(sent=0, refused=0, seconds=1)
        end = _resident_bytes(server.process)
        cookies, dropped_udp = _defences(server, stage)
    if not flood and not report["requests"]:
        raise LabError("no request was answered, even without a flood")
    return FloodSample(
        **asdict(canned_sample(report, use)),
        offered=(sent.sent + sent.refused) / sent.seconds,
        delivered=sent.rate,
        answered=report["backscatter"] / report["seconds"],
        packets=sent.sent,
        cookies=cookies,
        dropped_udp=dropped_udp,
        lost_connections=report["broken_connections"] + report["timeouts"],
        resident_idle=idle,
        resident_warm=warm,
        resident_end=end,
    )


def samples_of(point: Point) -> list[FloodSample]:
    return [sample for sample in point.samples if isinstance(sample, FloodSample)]


def median_of(point: Point, read: Callable[[FloodSample], float]) -> float:
    return statistics.median(map(read, samples_of(point)))
