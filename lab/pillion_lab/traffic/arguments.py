"""The options that `pillion-lab traffic send` and `pillion-lab rfc2544` share."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

from pillion_lab.host import Host
from pillion_lab.testbed import LinkOptions
from pillion_lab.traffic.catalogue import GENERATORS
from pillion_lab.traffic.generator import Generator
from pillion_lab.traffic.loads import Load, PacketLoad
from pillion_lab.traffic.trex import Trex, TrexOptions

_HEADER_AND_FCS = 18


def add_shared_options(parser: argparse.ArgumentParser, default_generator: str) -> None:
    add = parser.add_argument
    add("--generator", choices=GENERATORS, help=f"who sends (default: {default_generator})")
    add(
        "--trex",
        default=os.environ.get("PILLION_TREX"),
        metavar="DIR",
        help="an installed TRex (default: $PILLION_TREX)",
    )
    add("--family", type=int, choices=(4, 6), default=4, help="of IP (default: %(default)s)")
    add(
        "--xdp",
        choices=("native", "generic"),
        default="native",
        help="the mode of the device under test (default: %(default)s)",
    )
    add("--json", action="store_true", help="print the result as one JSON object")


def require_trex_directory(arguments: argparse.Namespace) -> None:
    if arguments.generator == Trex.name and not arguments.trex:
        arguments.reject("TRex is not packaged: name an installed copy with --trex or PILLION_TREX")


def chosen_generator(name: str, host: Host, arguments: argparse.Namespace) -> Generator:
    if name == Trex.name:
        generator: Generator = Trex(host, options=TrexOptions(str(Path(arguments.trex).absolute())))
    else:
        generator = GENERATORS[name](host)
    generator.check()
    return generator


def mtu_for(loads: Iterable[Load]) -> int:
    sizes = [size for load in loads if isinstance(load, PacketLoad) for size, _ in load.mix]
    return max(LinkOptions.mtu, max(sizes, default=0) - _HEADER_AND_FCS)
