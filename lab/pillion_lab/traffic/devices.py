"""The pipeline as RFC 2544's device under test, in the two ways of counting what got through."""

import json
from collections.abc import Callable
from dataclasses import replace

from pillion_lab.guard import Guard
from pillion_lab.traffic.target import Target

_DIRTY_VLAN, _CLEAN_VLAN = 100, 200


def scrub(guard: Guard, target: Target, generator_mac: str) -> Target:
    """Make the scrubber return what is sent to the new target."""
    guard.run("scrub add", _DIRTY_VLAN, _CLEAN_VLAN, "--next-hop", generator_mac)
    return replace(target, vlan=_DIRTY_VLAN)


def drop(guard: Guard, target: Target) -> Callable[[], int]:
    """Make a rule drop what the sources send. Returns the reader of the guard's counter."""
    guard.run("rule add", "drop", "--src", target.sources, "--dst", target.address)

    def dropped() -> int:
        [interface] = json.loads(guard.run("stats", "--json", "--interval", 0).stdout)["interfaces"]
        total: int = interface["by_verdict"]["dropped"]["total"]
        return total

    return dropped
