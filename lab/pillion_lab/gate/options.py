"""The command line of `pillion-lab gate`."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from pillion_lab.gate import baseline, veth
from pillion_lab.gate.noise import FEWEST_ROUNDS, LOOKS
from pillion_lab.gate.rules import Ratio, Rules

_RATIO = re.compile(r"(?P<metric>.+)/(?P<peer>[^/=]+)=(?P<bound>[^=]+)")


def _number(kind: Callable[[str], float], lowest: float, highest: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        try:
            if lowest <= (value := kind(text)) <= highest:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be from {lowest:g} to {highest:g}, not {text!r}")

    return number


def _share(lowest: float) -> Callable[[str], float]:
    return lambda text: _number(float, lowest, 50)(text.removesuffix("%")) / 100


def _ratio(text: str) -> Ratio:
    if not (parts := _RATIO.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"must be like keep-alive/linux=1.5, not {text!r}")
    bound = _number(float, 0.001, 1000)(parts["bound"])
    return Ratio(parts["metric"].strip(), parts["peer"].strip(), bound)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the run (default: measure on veth)").add_argument
    add("--inventory", type=Path, metavar="FILE", help="measure on these machines")
    add("--record", type=Path, metavar="FILE", help="judge this saved run")
    add(
        "--rounds",
        type=_number(int, FEWEST_ROUNDS, LOOKS[-1]),
        metavar="N",
        help=f"give up after so many (default: {LOOKS[-1]})",
    )
    add(
        "--seconds",
        type=_number(float, 0.02, 60),
        metavar="S",
        help=f"the length of a visit to a server, on veth (default: {veth.SECONDS})",
    )
    add("--xdp", choices=("native", "generic"), help="the mode on veth (default: native)")

    add = parser.add_argument_group("what it is held to").add_argument
    add(
        "--baseline",
        type=Path,
        metavar="FILE",
        help=f"(default: {baseline.DIRECTORY}/TESTBED.json)",
    )
    add("--update", action="store_true", help="record the run as the baseline")
    add(
        "--require",
        type=_ratio,
        action="append",
        metavar="METRIC/PEER=RATIO",
        help="Pillion's ratio to a peer; adds to the project's targets, or replaces one",
    )
    add("--no-targets", action="store_true", help="leave out the project's targets")
    add(
        "--tolerance",
        type=_share(0),
        default=Rules.tolerance,
        metavar="PERCENT",
        help=f"the loss against the baseline that never fails (default: {Rules.tolerance * 100:g})",
    )
    add(
        "--margin",
        type=_share(0.1),
        default=Rules.margin,
        metavar="PERCENT",
        help=f"the most that noise may hide in a pass (default: {Rules.margin * 100:g})",
    )

    add = parser.add_argument_group("output").add_argument
    add(
        "--results",
        type=Path,
        default=Path("results"),
        metavar="DIR",
        help="where the run's record goes (default: %(default)s)",
    )
    add("--junit", type=Path, metavar="FILE", help="(default: gate.xml in that directory)")


def conflict(arguments: argparse.Namespace) -> str | None:
    """No option may be silently without effect."""
    for option, excluded in (
        ("record", ("inventory", "rounds", "seconds", "xdp")),
        ("inventory", ("seconds", "xdp")),
        ("update", ("require", "no_targets")),
    ):
        for other in excluded:
            if getattr(arguments, option) and getattr(arguments, other):
                return f"--{other.replace('_', '-')} has no effect with --{option}"
    inputs = (arguments.record, arguments.baseline, arguments.inventory)
    if arguments.junit and arguments.junit.resolve() in [each.resolve() for each in inputs if each]:
        return f"--junit would overwrite {arguments.junit}"
    return None
