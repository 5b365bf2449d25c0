"""The guest that the tests of a session share."""

from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from pillion_lab.plugin.platforms import NIC_MODELS
from pillion_lab.vm.guest import Guest, boot
from pillion_lab.vm.qemu import GuestOptions, Nic


class Guests:
    """Keeps one guest running, and replaces it when another is asked for or it has failed."""

    def __init__(self, temporary: pytest.TempPathFactory) -> None:
        self._shared = (temporary.getbasetemp(),)
        self._release = ExitStack()
        self._running: tuple[str, tuple[Nic, ...], Guest] | None = None

    def get(self, kernel: str, nics: tuple[Nic, ...] | None = None) -> Guest:
        """By default it has two NICs of each model."""
        nics = nics or tuple(Nic(model) for model in NIC_MODELS * 2)
        running = self._running
        if running and running[:2] == (kernel, nics):
            guest = running[2]
            # Many warnings come only once, and would be missing from the next test.
            if guest.channel.connected and not guest.has_warned:
                return guest
        self.close()
        guest = self._release.enter_context(boot(GuestOptions(kernel, nics, shared=self._shared)))
        self._running = kernel, nics, guest
        return guest

    def close(self) -> None:
        self._running = None
        self._release.close()


@pytest.fixture(scope="session")
def guests(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Guests]:
    made = Guests(tmp_path_factory)
    yield made
    made.close()
