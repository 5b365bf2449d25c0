"""Every generator, by the name that users give."""

from collections.abc import Mapping

from pillion_lab.traffic.builtin import BuiltinFlood
from pillion_lab.traffic.generator import Generator
from pillion_lab.traffic.http import Ab, PillionLoad
from pillion_lab.traffic.nping import Nping
from pillion_lab.traffic.trex import Trex

_KINDS: tuple[type[Generator], ...] = (BuiltinFlood, Nping, PillionLoad, Ab, Trex)
GENERATORS: Mapping[str, type[Generator]] = {kind.name: kind for kind in _KINDS}
