"""Gives this tier the fixtures and helper modules of tests/netns."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "netns"))

from netns_fixtures import *  # noqa: F403
