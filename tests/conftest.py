"""Loads the lab's plugins for every tier."""

pytest_plugins = ["pillion_lab.plugin", "pillion_lab.plugin.tiers", "pytester"]
