"""What a process holds."""

import re
from pathlib import Path


def resident_bytes(process):
    summary = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return int(re.search(r"^Rss:\s*(\d+) kB", summary, re.M)[1]) * 1024


def descriptors_of(pid):
    return {int(path.name) for path in Path(f"/proc/{pid}/fd").iterdir()}
