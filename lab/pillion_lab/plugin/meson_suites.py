"""A Meson test suite as pytest items, one for each test program."""

import pytest

from pillion_lab.build import MesonTest, meson_tests
from pillion_lab.plugin.builds import current_build


def parametrize_with_suite(metafunc: pytest.Metafunc, suite: str) -> None:
    """Give the `meson_test` argument each test of the suite, which must not be empty."""
    tests = meson_tests(current_build(metafunc.config), suite)
    if not tests:
        pytest.fail(f"the build has no test in the suite {suite!r}: is cmocka installed?", False)
    metafunc.parametrize("meson_test", tests, ids=[test.name for test in tests])


def assert_passes(test: MesonTest) -> None:
    """Run a cmocka program. A case that it skips makes the item a skip."""
    result = test.run()
    if result.returncode != 0:
        pytest.fail(f"exit status {result.returncode}\n{result.stdout}", pytrace=False)
    if skipped := [line for line in result.stdout.splitlines() if "[  SKIPPED ]" in line]:
        pytest.skip("\n".join(skipped))
