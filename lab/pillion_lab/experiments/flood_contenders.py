"""The servers as they are set up to meet a flood."""

from dataclasses import replace
from pathlib import Path

from pillion_lab.experiments.contenders import URING, Contender, Server, floor, pillion, with_rps
from pillion_lab.experiments.napi import receive_on_cpu
from pillion_lab.experiments.stage import Stage

_LINUX_SETTINGS = {"ipv4/tcp_syncookies": 1, "ipv4/tcp_synack_retries": 1}


def _paying_for_receive(plain: Contender) -> Contender:
    def start(stage: Stage, keep_alive: bool) -> Server:
        receive_on_cpu(stage.testbed, stage.settings.cpus.server)
        return plain.start(stage, keep_alive)

    return replace(plain, start=start)


def _with_cookies(plain: Contender) -> Contender:
    def start(stage: Stage, keep_alive: bool) -> Server:
        lines = (f"echo {value} >/proc/sys/net/{key}" for key, value in _LINUX_SETTINGS.items())
        stage.testbed.dut.run(["sh", "-ec", "\n".join(lines)])
        return plain.start(stage, keep_alive)

    return replace(plain, start=start)


def guarded_pillion(name: str, label: str, build: Path | None) -> Contender:
    return _paying_for_receive(pillion(name, label, build, "--drop-udp"))


PILLION = guarded_pillion("pillion", "Pillion", None)
UNGUARDED = _paying_for_receive(pillion("unguarded", "Pillion, no guard", None))
FLOOR = _paying_for_receive(floor("--drop-udp"))
LINUX = _with_cookies(_paying_for_receive(URING))
LINUX_RPS = _with_cookies(with_rps(URING))
