"""What guests are made of: the files of the checkout's vm/, or their installed copies."""

import tomllib
from pathlib import Path

from pillion_lab.programs import checkout

_root = checkout()
DIRECTORY = _root / "vm" if _root else Path(__file__).parent / "data"
_recipe = tomllib.loads((DIRECTORY / "guests.toml").read_text())

KERNEL_SUITES: dict[str, str] = _recipe["kernels"]
TOOL_SUITES: list[str] = _recipe["tools"]["suites"]
TOOL_PACKAGES: list[str] = _recipe["tools"]["packages"]
UNPACKED_MODULES: list[str] = _recipe["modules"]["unpacked"]
BOOT_MODULES: list[str] = _recipe["modules"]["boot"]
