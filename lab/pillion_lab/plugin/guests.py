"""The option --guest, which moves the device under test of every testbed into QEMU."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from pillion_lab.vm.guest import Guest, boot
from pillion_lab.vm.qemu import GuestOptions, Nic
from pillion_lab.vm.recipe import KERNEL_SUITES

_MODELS = ("igb", "virtio")


@dataclass(frozen=True)
class Platform:
    kernel: str
    nic: str

    def __str__(self) -> str:
        return f"{self.kernel}-{self.nic}"


class Guests:
    """Keeps one guest running, and replaces it when another is asked for or it has died."""

    def __init__(self, temporary: pytest.TempPathFactory) -> None:
        self._shared = (temporary.getbasetemp(),)
        self._release = ExitStack()
        self._running: tuple[str, tuple[Nic, ...], Guest] | None = None

    def get(self, kernel: str, nics: tuple[Nic, ...] | None = None) -> Guest:
        """By default it has two NICs of each model."""
        nics = nics or tuple(Nic(model) for model in _MODELS * 2)
        running = self._running
        if running and running[:2] == (kernel, nics) and running[2].channel.connected:
            return running[2]
        self.close()
        guest = self._release.enter_context(boot(GuestOptions(kernel, nics, shared=self._shared)))
        self._running = kernel, nics, guest
        return guest

    def close(self) -> None:
        self._running = None
        self._release.close()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--guest",
        action="append",
        default=[],
        metavar="KERNEL[:NIC]",
        help=f"test in a QEMU guest; repeatable. Kernels: {', '.join(KERNEL_SUITES)}, all. "
        f"NICs: {', '.join(_MODELS)}; by default each",
    )


def chosen_platforms(config: pytest.Config) -> list[Platform]:
    platforms = []
    for text in config.getoption("guest"):
        kernel, _, nic = text.partition(":")
        if kernel not in (*KERNEL_SUITES, "all") or nic not in (*_MODELS, ""):
            raise pytest.UsageError(
                f"--guest {text}: the kernels are {', '.join(KERNEL_SUITES)} and all, "
                f"and the NICs {' and '.join(_MODELS)}"
            )
        kernels = list(KERNEL_SUITES) if kernel == "all" else [kernel]
        platforms += [Platform(k, n) for k in kernels for n in ([nic] if nic else _MODELS)]
    return list(dict.fromkeys(platforms))


def pytest_configure(config: pytest.Config) -> None:
    chosen_platforms(config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "platform" in metafunc.fixturenames and (platforms := chosen_platforms(metafunc.config)):
        metafunc.parametrize("platform", platforms, ids=str, indirect=True, scope="session")


@pytest.fixture(scope="session")
def platform(request: pytest.FixtureRequest) -> Platform | None:
    """The guest's kernel and NIC that the test is run for, or None on veth."""
    return getattr(request, "param", None)


@pytest.fixture(scope="session")
def guests(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Guests]:
    made = Guests(tmp_path_factory)
    yield made
    made.close()
