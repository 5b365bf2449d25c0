"""Loads the lab's plugins for every tier."""

import subprocess

pytest_plugins = ["pillion_lab.plugin", "pillion_lab.plugin.tiers", "pytester"]


def pytest_unconfigure(config):
    """After `sudo pytest`, the checkout's owner must still be able to remove the caches."""
    subprocess.run([config.rootpath / "dev", "hand-back"], check=True)
