"""pillion-lab. Exit status: 0 all was measured, 1 failure, 2 wrong usage. The gate has more."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console

from pillion_lab.errors import LabError
from pillion_lab.experiments.cpus import choose_cpus
from pillion_lab.experiments.demo import run_demo
from pillion_lab.experiments.experiment import Experiment, Settings
from pillion_lab.experiments.flood import FLOOD
from pillion_lab.experiments.guard import GUARD
from pillion_lab.experiments.http import HTTP
from pillion_lab.experiments.loss import LOSS
from pillion_lab.experiments.mtcp import MTCP
from pillion_lab.experiments.results import ResultsFile
from pillion_lab.gate import command as gate_command
from pillion_lab.hardware import command as hardware_command
from pillion_lab.traffic import rfc2544_command, send_command
from pillion_lab.vm import command as vm_command

_EXPERIMENTS = {experiment.name: experiment for experiment in (HTTP, MTCP, LOSS, FLOOD, GUARD)}
_QUICK_REPEATS = 1
_QUICK_SECONDS = 0.5
_DEMO_REPEATS = 3
_DEMO_SECONDS = 0.4


def _number(kind: Callable[[str], float], lowest: float, highest: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not lowest <= (value := kind(text)) <= highest:
            raise argparse.ArgumentTypeError(f"must be from {lowest} to {highest}, not {text}")
        return value

    return number


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split(","))


def _add_sampling_options(parser: argparse.ArgumentParser, repeats: int, seconds: str) -> None:
    parser.add_argument(
        "--repeats",
        type=_number(int, 1, 1000),
        metavar="N",
        help=f"samples of each point (default: {repeats})",
    )
    parser.add_argument(
        "--seconds",
        type=_number(float, 0.1, 3600),
        metavar="S",
        help=f"the length of a sample (default: {seconds})",
    )
    parser.add_argument(
        "--xdp",
        choices=("native", "generic"),
        default="native",
        help="the mode of every AF_XDP end (default: %(default)s)",
    )


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiments", nargs="+", choices=_EXPERIMENTS, metavar="EXPERIMENT")
    lengths = ", ".join(f"{each.seconds:g} for {each.name}" for each in _EXPERIMENTS.values())
    _add_sampling_options(parser, Settings.repeats, lengths)
    add("--quick", action="store_true", help=f"{_QUICK_REPEATS} sample of {_QUICK_SECONDS} s")
    add("--contenders", type=_names, default=(), metavar="A,B", help="only these; see `list`")
    add("--loads", type=_names, default=(), metavar="A,B", help="only these; see `list`")
    add(
        "--pause",
        type=_number(float, 0.0001, 10),
        default=Settings.pause,
        metavar="S",
        help="the silence before a lone request (default: %(default)s)",
    )
    add("--other-build", type=Path, metavar="DIR", help="measure this build of Pillion too")
    add(
        "--results",
        type=Path,
        default=Path("results"),
        metavar="DIR",
        help="where the JSON goes (default: %(default)s)",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pillion-lab", description="Measures servers in network namespaces of its own."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="fetch a file through the stack, and measure briefly")
    demo.set_defaults(command=_demo)
    _add_sampling_options(demo, _DEMO_REPEATS, str(_DEMO_SECONDS))

    listing = commands.add_parser("list", help="the experiments, with their contenders and loads")
    listing.set_defaults(command=_list)

    run = commands.add_parser("run", help="run experiments, print tables and save the results")
    run.set_defaults(command=_run, reject=run.error)
    _add_run_options(run)
    vm_command.add_parser(commands)
    hardware_command.add_parser(commands)

    gate_command.add_parser(commands)
    send_command.add_parser(commands)
    rfc2544_command.add_parser(commands)
    return parser


def _demo(arguments: argparse.Namespace) -> bool:
    settings = Settings(
        cpus=choose_cpus(),
        repeats=arguments.repeats or _DEMO_REPEATS,
        seconds=arguments.seconds or _DEMO_SECONDS,
        xdp=arguments.xdp,
    )
    return run_demo(Console(highlight=False), settings)


def _list(_arguments: argparse.Namespace) -> bool:
    for experiment in _EXPERIMENTS.values():
        print(f"{experiment.name}  {experiment.description}")
        print(f"    contenders: {', '.join(experiment.contenders)}")
        print(f"    loads: {', '.join(experiment.loads)}")
    return True


def _reject_unknown_names(arguments: argparse.Namespace, experiment: Experiment) -> None:
    for kind, chosen, known in (
        ("contender", arguments.contenders, experiment.contenders),
        ("load", arguments.loads, experiment.loads),
    ):
        for name in chosen:
            if name not in known:
                arguments.reject(f"{experiment.name} has no {kind} {name!r}: {', '.join(known)}")


def _settings(arguments: argparse.Namespace, experiment: Experiment) -> Settings:
    return Settings(
        cpus=choose_cpus(),
        repeats=arguments.repeats or (_QUICK_REPEATS if arguments.quick else Settings.repeats),
        seconds=arguments.seconds or (_QUICK_SECONDS if arguments.quick else experiment.seconds),
        pause=arguments.pause,
        xdp=arguments.xdp,
        contenders=arguments.contenders,
        loads=arguments.loads,
        other_build=arguments.other_build and arguments.other_build.resolve(),
    )


def _run_one(experiment: Experiment, settings: Settings, directory: Path) -> bool:
    results = ResultsFile(experiment.name, settings, directory)
    outcome = experiment.run(settings)
    heading = (
        f"\n{experiment.name}: median of {settings.repeats} x {settings.seconds:g} s, "
        f"{settings.xdp} XDP"
    )
    if experiment.pinned:
        heading += f", server on CPU {settings.cpus.server}, client on CPU {settings.cpus.client}"
    Console(highlight=False).print(f"{heading}\n", outcome.report)
    results.write(outcome.record)
    print(f"results: {results.path}", file=sys.stderr)
    return outcome.complete


def _run(arguments: argparse.Namespace) -> bool:
    experiments = [_EXPERIMENTS[name] for name in arguments.experiments]
    for experiment in experiments:
        _reject_unknown_names(arguments, experiment)
    runs = [(experiment, _settings(arguments, experiment)) for experiment in experiments]
    for experiment, settings in runs:
        experiment.check(settings)
    complete = [_run_one(experiment, settings, arguments.results) for experiment, settings in runs]
    return all(complete)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    # Debian keeps nginx off the PATH that `su` and some sudo settings leave to root.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    try:
        outcome: bool | int = arguments.command(arguments)
        if not isinstance(outcome, bool):
            return outcome
        if outcome:
            return 0
        problem = "a point failed; the report has its log"
    except (LabError, OSError) as error:
        problem = str(error)
    except KeyboardInterrupt:
        problem = "interrupted"
    print(f"pillion-lab: {problem}", file=sys.stderr)
    return 1
