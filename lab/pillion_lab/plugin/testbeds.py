"""Fixtures for testbeds and servers, and the checks that end every test that uses one."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import pytest

from pillion_lab.errors import LabError, UnavailableError, UnsupportedError
from pillion_lab.host import Argument, XdpMode
from pillion_lab.httpd import Httpd
from pillion_lab.kernel_tcp import KernelTcpWatch
from pillion_lab.plugin.platforms import NOT_IN_A_GUEST, Platform, platform_of
from pillion_lab.programs import build_directory
from pillion_lab.requirements import require_commands, require_root
from pillion_lab.testbed import LinkOptions, Testbed
from pillion_lab.veth import veth_testbed
from pillion_lab.vm.testbed import guest_testbed

_TESTBEDS = pytest.StashKey[list[tuple[Testbed, KernelTcpWatch]]]()
_SERVERS = pytest.StashKey[list[Httpd]]()
_MARKERS = (
    "link(**options): the fields of LinkOptions for the `testbed` fixture",
    "kernel_tcp(connections): the kernel of the device under test carries exactly so many TCP "
    "connections, and may see stray segments; unmarked, it must see no segment at all",
    "nics(2): in a guest, the device under test also has dut1, down, on the same switch",
    "copy_mode(why): in a guest whose driver has zero-copy, native mode is meant to do without",
    "commands(*names): packaged commands that the test runs; it is skipped without them",
)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_runtest_setup(item: pytest.Item) -> None:
    try:
        # Root first: without it, commands in /usr/sbin would wrongly seem to be missing.
        if {"make_testbed", "privileged"} & set(getattr(item, "fixturenames", ())):
            require_root("this test")
        require_commands(*(name for mark in item.iter_markers("commands") for name in mark.args))
    except UnavailableError as error:
        pytest.skip(str(error))


def _verify_copy_mode(item: pytest.Item, testbed: Testbed) -> None:
    """So that no guest's test passes on a silent fallback."""
    platform = platform_of(item)
    # With larger frames it depends on the driver, and is for the test to assert.
    if platform is None or testbed.link.options.mtu > LinkOptions.mtu:
        return
    zero_copy = platform.zero_copy and not item.get_closest_marker("copy_mode")
    expected = "zero-copy" if zero_copy else "copy mode"
    report = re.compile(rf"{testbed.dut.interface.name}: native XDP, (zero-copy|copy mode)")
    for process in testbed.dut.processes:
        if set(report.findall(process.stderr)) - {expected}:
            raise LabError(f"{expected} is expected on {platform}: {process.describe()}")


def _verify(item: pytest.Item) -> None:
    testbeds = item.stash.get(_TESTBEDS, [])
    marker = item.get_closest_marker("kernel_tcp")
    # First, because once a server has gone, its peers' last segments rightly reach the kernel.
    for _, watch in testbeds:
        watch.verify(*(marker.args if marker else ()), **(marker.kwargs if marker else {}))
    for server in item.stash.get(_SERVERS, []):
        if server.process.running:
            server.stop()
    for testbed, _ in testbeds:
        testbed.finish_processes()
        _verify_copy_mode(item, testbed)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Check here, not in tear-down, so that a finding fails the test and shows the logs."""
    try:
        yield
        try:
            _verify(item)
        except LabError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
    finally:
        for testbed, _ in item.stash.get(_TESTBEDS, []):
            logs = "\n\n".join(process.describe() for process in testbed.processes)
            item.add_report_section("call", "processes", logs)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    error = call.excinfo and call.excinfo.value
    if isinstance(error, UnsupportedError) and platform_of(item) and call.when != "teardown":
        path, line, _ = item.location
        report.outcome = "skipped"
        report.longrepr = (path, (line or 0) + 1, f"{NOT_IN_A_GUEST}: {error}")
    return report


@pytest.fixture(scope="session")
def privileged() -> None:
    """Skips the test, saying why, unless it has root's capabilities."""
    try:
        require_root("this test")
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["native", "generic"])
def xdp_mode(request: pytest.FixtureRequest) -> XdpMode:
    """Runs the test once in each mode."""
    mode: XdpMode = request.param
    return mode


@pytest.fixture
def make_testbed(
    request: pytest.FixtureRequest, platform: Platform | None
) -> Iterator[Callable[..., Testbed]]:
    """Makes testbeds from the fields of LinkOptions: make_testbed(queues=4)."""

    def open_testbed(link: LinkOptions) -> AbstractContextManager[Testbed]:
        if platform is None:
            return veth_testbed(link)
        if request.node.stash.get(_TESTBEDS, []):
            raise UnsupportedError("a guest holds one testbed at a time")
        if build_directory():
            request.getfixturevalue("build")  # before the guest has read an older one
        guest = request.getfixturevalue("guests").get(platform.kernel)
        nics = [i for i, nic in enumerate(guest.options.nics) if nic.model == platform.nic]
        marker = request.node.get_closest_marker("nics")
        return guest_testbed(guest, link, nics[: marker.args[0] if marker else 1])

    with ExitStack() as testbeds:

        def make(**options: Any) -> Testbed:
            link = LinkOptions(**options)
            if link.impaired and build_directory():
                request.getfixturevalue("build")  # for pillion-line
            try:
                made = testbeds.enter_context(open_testbed(link))
            except UnavailableError as error:
                pytest.skip(str(error))
            request.node.stash.setdefault(_TESTBEDS, []).append((made, KernelTcpWatch(made.dut)))
            return made

        yield make


@pytest.fixture
def testbed(request: pytest.FixtureRequest, make_testbed: Callable[..., Testbed]) -> Testbed:
    """A testbed of the test's own. The `link` marker sets its options."""
    marker = request.node.get_closest_marker("link")
    return make_testbed(**(marker.kwargs if marker else {}))


@pytest.fixture
def start_httpd(
    request: pytest.FixtureRequest, testbed: Testbed, xdp_mode: XdpMode
) -> Callable[..., Httpd]:
    """Starts pillion-httpd on the device under test: start_httpd(root, "--cores", 2, port=80)."""
    build = request.getfixturevalue("build") if build_directory() else None

    def start(
        root: Path, *arguments: Argument, port: int = 80, cpus: Iterable[int] | None = None
    ) -> Httpd:
        server = Httpd(
            testbed.dut,
            root,
            testbed.scratch,
            xdp_mode=xdp_mode,
            port=port,
            arguments=arguments,
            cpus=cpus,
            build=build,
        )
        request.node.stash.setdefault(_SERVERS, []).append(server)
        return server

    return start
