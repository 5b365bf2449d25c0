"""Runs each C program of Meson's `sim` suite."""

from pillion_lab.plugin.meson_suites import assert_passes, parametrize_with_suite


def pytest_generate_tests(metafunc):
    parametrize_with_suite(metafunc, "sim")


def test_program(meson_test):
    assert_passes(meson_test)
