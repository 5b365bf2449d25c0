"""The option --inventory, and the fixture `inventory_machines`: real ones, checked and tuned."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from pillion_lab.errors import LabError
from pillion_lab.hardware.inventory import Inventory, read_inventory
from pillion_lab.hardware.machines import Machines, open_machines
from pillion_lab.programs import build_directory

_INVENTORY = pytest.StashKey[Inventory]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--inventory",
        type=Path,
        metavar="FILE",
        help="run only the tests for real machines, on these",
    )


def pytest_configure(config: pytest.Config) -> None:
    if path := config.getoption("inventory"):
        if config.getoption("guest") or config.getoption("numprocesses", None):
            raise pytest.UsageError("--inventory goes with neither --guest nor -n")
        try:
            config.stash[_INVENTORY] = read_inventory(path)
        except LabError as error:
            raise pytest.UsageError(str(error)) from None


def _needs_machines(item: pytest.Item) -> bool:
    return "inventory_machines" in getattr(item, "fixturenames", ())


def reason_not_to_run(item: pytest.Item) -> str | None:
    if _needs_machines(item) and _INVENTORY not in item.config.stash:
        return "needs real machines: pass --inventory"
    return None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if _INVENTORY in config.stash:
        config.hook.pytest_deselected(items=[item for item in items if not _needs_machines(item)])
        items[:] = filter(_needs_machines, items)


@pytest.fixture(scope="session")
def inventory_machines(request: pytest.FixtureRequest) -> Iterator[Machines]:
    """They are restored when the session ends."""
    if _INVENTORY not in request.config.stash:
        pytest.skip("needs real machines: pass --inventory")
    if build_directory():
        request.getfixturevalue("build")
    try:
        with open_machines(request.config.stash[_INVENTORY]) as machines:
            machines.dut.program("pillion-httpd")  # no tuning for a build that cannot run
            machines.prepare()
            yield machines
    except LabError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
