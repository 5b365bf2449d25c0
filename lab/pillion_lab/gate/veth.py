"""Rounds on the local veth testbed.

The machine's speed wanders within seconds. So a round keeps its servers alive at once, each on a
testbed of its own, and the client visits them in turn for a moment each.
"""

import hashlib
import platform
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from pillion_lab.errors import LabError, UnavailableError
from pillion_lab.experiments import contenders
from pillion_lab.experiments.comparison import check_points
from pillion_lab.experiments.contenders import ON_LINUX, Contender
from pillion_lab.experiments.experiment import Settings
from pillion_lab.experiments.loads import CLOSE, KEEP_ALIVE, Load, canned_rate
from pillion_lab.experiments.points import Point, interleave, serving, with_logs
from pillion_lab.experiments.results import current_commit, describe_machine
from pillion_lab.experiments.stage import Stage, fresh_stage
from pillion_lab.gate.record import PILLION, Enough, Metric, Record
from pillion_lab.gate.rules import FLOOR, LINUX, VETH

SECONDS = 0.08
_LOADS = (KEEP_ALIVE, CLOSE)
# There and back, which cancels a steady drift.
_VISITS = 2


@contextmanager
def _blamed(point: Point, stage: Stage) -> Iterator[None]:
    try:
        yield
    except UnavailableError:
        raise
    except LabError as error:
        raise LabError(f"{', '.join(point.key)}: {with_logs(error, stage)}") from None


def take_turns(servers: Sequence[Contender], load: Load, settings: Settings) -> list[float]:
    """Each server's rate, from new instances of all."""
    points = [Point(server, load) for server in servers]
    rates: list[list[float]] = [[] for _ in points]
    with ExitStack() as testbeds:
        stages = [testbeds.enter_context(fresh_stage(settings)) for _ in points]
        lives = [testbeds.enter_context(ExitStack()) for _ in points]
        turns = list(zip(points, stages, lives, rates, strict=True))
        for point, stage, life, _ in turns:
            with _blamed(point, stage):
                life.enter_context(serving(point, stage))
        for point, stage, _, its_rates in interleave(turns, _VISITS):
            with _blamed(point, stage):
                its_rates.append(canned_rate(load, stage))
        for point, stage, life, its_rates in turns:
            with _blamed(point, stage):
                life.close()
                if not any(its_rates):
                    raise LabError("no visit was answered")
    return [fmean(each) for each in rates]


def _best_linux(load: Load, settings: Settings) -> Contender:
    rates = take_turns(ON_LINUX, load, settings)
    return ON_LINUX[rates.index(max(rates))]


def _round(metric: Metric, load: Load, linux: Contender, settings: Settings) -> Metric:
    # Pillion is next to both its peers, and they change ends from round to round.
    servers = {FLOOR: contenders.FLOOR, PILLION: contenders.PILLION, LINUX: linux}
    names = list(servers)[:: -1 if len(metric.samples[PILLION]) % 2 else 1]
    rates = take_turns([servers[name] for name in names], load, settings)
    new = dict(zip(names, rates, strict=True))
    return replace(metric, samples={k: (*old, new[k]) for k, old in metric.samples.items()})


def _text_of(path: str) -> str | None:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return None


def _empty_record(settings: Settings) -> Record:
    machine = describe_machine()
    # machine-id(5) asks that the id itself be kept private.
    identity = f"pillion {_text_of('/etc/machine-id') or platform.node()}"
    machine["id"] = hashlib.sha256(identity.encode()).hexdigest()[:16]
    governor = f"/sys/devices/system/cpu/cpu{settings.cpus.server}/cpufreq/scaling_governor"
    conditions = {
        "kernel": machine.pop("kernel"),
        "governor": _text_of(governor),
        "cpus": asdict(settings.cpus),
        "xdp": settings.xdp,
        "seconds": settings.seconds,
        "visits": _VISITS,
    }
    no_samples = dict.fromkeys((PILLION, FLOOR, LINUX), ())
    return Record(
        testbed=VETH,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        commit=current_commit(),
        machines={"local": machine},
        state={"local": {"load average": _text_of("/proc/loadavg")}},
        settings=conditions,
        generators_expected=(KEEP_ALIVE.program,),
        generators_ran=(),
        metrics=[Metric(load.name, load.unit, "higher", no_samples, FLOOR) for load in _LOADS],
    )


def measure(settings: Settings, enough: Enough) -> Record:
    servers = (contenders.PILLION, contenders.FLOOR, *ON_LINUX)
    check_points([Point(server, load) for server in servers for load in _LOADS])
    record = _empty_record(settings)
    try:
        linux = {load.name: _best_linux(load, settings) for load in _LOADS}
        state = {**record.state["local"], LINUX: {k: each.name for k, each in linux.items()}}
        record = replace(record, state={"local": state}, generators_ran=record.generators_expected)
        while True:
            metrics = [
                _round(metric, load, linux[load.name], settings)
                for metric, load in zip(record.metrics, _LOADS, strict=True)
            ]
            record = replace(record, metrics=metrics)
            if enough(record):
                return record
    except UnavailableError:
        raise
    except LabError as error:
        return replace(record, failures=(str(error),))
