"""The option --guest: which tests run on which guest's kernel and NIC."""

from collections.abc import Mapping
from dataclasses import dataclass

import pytest

from pillion_lab.vm.recipe import KERNEL_SUITES

NIC_MODELS = ("igb", "virtio")
NOT_IN_A_GUEST = "cannot run in a guest"
_FILTERS = "kernels=ALL, nics=ALL, **parameters"
_MARKERS = (
    f"guest({_FILTERS}): needs a guest; runs only with --guest, and belongs to --guest matrix",
    f"matrix({_FILTERS}): runs on veth too, and belongs to --guest matrix",
    f"ci({_FILTERS}): belongs to --guest ci",
    "veth_only(why): not run with --guest",
)


@dataclass(frozen=True)
class Platform:
    kernel: str
    nic: str

    def __str__(self) -> str:
        return f"{self.kernel}-{self.nic}"

    @property
    def zero_copy(self) -> bool:
        """Whether the driver offers it, in native mode. In 6.1 and 6.12 neither does."""
        return self.kernel == "newest"


_ALL = tuple(Platform(kernel, nic) for kernel in KERNEL_SUITES for nic in NIC_MODELS)
_CI = (Platform("6.1", "igb"), Platform("newest", "igb"), Platform("newest", "virtio"))
# The platforms of each named set, and the markers that put a test in it.
_SETS = {"ci": (_CI, ("ci",)), "matrix": (_ALL, ("guest", "matrix", "ci"))}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--guest",
        action="append",
        default=[],
        metavar="KERNEL[:NIC]",
        help=f"test in a QEMU guest; repeatable. Kernels: {', '.join(KERNEL_SUITES)}, all. "
        f"NICs: {', '.join(NIC_MODELS)}; by default each. "
        "Or a set of tests, with its platforms unless others are named: ci, matrix",
    )


def _named_platforms(text: str) -> list[Platform]:
    kernel, _, nic = text.partition(":")
    named = [each for each in _ALL if kernel in (each.kernel, "all") and nic in (each.nic, "")]
    if not named:
        raise pytest.UsageError(
            f"--guest {text}: the kernels are {', '.join(KERNEL_SUITES)} and all, "
            f"the NICs {' and '.join(NIC_MODELS)}, and the sets {' and '.join(_SETS)}"
        )
    return named


def _chosen_sets(config: pytest.Config) -> list[str]:
    return [text for text in config.getoption("guest") if text in _SETS]


def chosen_platforms(config: pytest.Config) -> list[Platform]:
    texts = [text for text in config.getoption("guest") if text not in _SETS]
    chosen = {platform for text in texts for platform in _named_platforms(text)}
    chosen = chosen or {platform for name in _chosen_sets(config) for platform in _SETS[name][0]}
    return [platform for platform in _ALL if platform in chosen]


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    chosen_platforms(config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    platforms = chosen_platforms(metafunc.config)
    if "platform" not in metafunc.fixturenames and metafunc.definition.get_closest_marker("guest"):
        metafunc.fixturenames.append("platform")
    if platforms and "platform" in metafunc.fixturenames:
        metafunc.parametrize("platform", platforms, ids=str, indirect=True)


def _parameters(item: pytest.Item) -> Mapping[str, object]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def platform_of(item: pytest.Item) -> Platform | None:
    platform = _parameters(item).get("platform")
    return platform if isinstance(platform, Platform) else None


def _matches(marker: pytest.Mark, item: pytest.Item, platform: Platform) -> bool:
    wanted, parameters = dict(marker.kwargs), _parameters(item)
    kernels, nics = wanted.pop("kernels", KERNEL_SUITES), wanted.pop("nics", NIC_MODELS)
    unknown = [*marker.args, *(set(wanted) - set(parameters))]
    unknown += [*(set(kernels) - set(KERNEL_SUITES)), *(set(nics) - set(NIC_MODELS))]
    if unknown:
        raise pytest.UsageError(
            f"{item.nodeid}: the marker {marker.name} takes kernels=(...) from "
            f"{', '.join(KERNEL_SUITES)}, nics=(...) from {', '.join(NIC_MODELS)} and the test's "
            f"own parameters, not {', '.join(map(repr, unknown))}"
        )
    same = all(parameters[name] == value for name, value in wanted.items())
    return same and platform.kernel in kernels and platform.nic in nics


def _is_marked(item: pytest.Item, name: str, platform: Platform) -> bool:
    return any(_matches(marker, item, platform) for marker in item.iter_markers(name))


def _is_chosen(item: pytest.Item) -> bool:
    platform, sets = platform_of(item), _chosen_sets(item.config)
    if platform is None:
        return not sets
    # The closest counts, so that a test can narrow what its module asks for.
    if (needs := item.get_closest_marker("guest")) and not _matches(needs, item, platform):
        return False
    names = [marker for name in sets for marker in _SETS[name][1]]
    return not sets or any(_is_marked(item, name, platform) for name in names)


def _boot_order(item: pytest.Item) -> int:
    platform = platform_of(item)
    return list(KERNEL_SUITES).index(platform.kernel) if platform else -1


@pytest.hookimpl(specname="pytest_collection_modifyitems", trylast=True)
def pytest_choose_tests(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Each kernel's tests come together, so that it boots once."""
    if config.getoption("guest"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_chosen(item)])
        items[:] = sorted(filter(_is_chosen, items), key=_boot_order)


def reason_not_to_run(item: pytest.Item) -> str | None:
    if not item.config.getoption("guest"):
        return "needs a guest: pass --guest" if item.get_closest_marker("guest") else None
    if marker := item.get_closest_marker("veth_only"):
        return f"{NOT_IN_A_GUEST}: {marker.args[0]}"
    if platform_of(item) is None:
        return "has no testbed that --guest can move into a guest"
    return None


def pytest_runtest_setup(item: pytest.Item) -> None:
    """For sessions without the tiers plugin, which lists these as not run."""
    if reason := reason_not_to_run(item):
        pytest.skip(reason)


@pytest.fixture
def platform(request: pytest.FixtureRequest) -> Platform | None:
    """The guest's kernel and NIC that the test is run for, or None on veth."""
    return platform_of(request.node)
