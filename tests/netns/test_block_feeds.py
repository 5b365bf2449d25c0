"""`pillion block load`. Each form of each format is in tests/unit/feed."""

import gzip
import json
import time

import pytest

from list_commands import addresses, attach

PREFIXES = ["198.19.16.0/20", "198.19.64.0/24", "fd00:1::/32"]
ROWS = [f"{prefix} ; SBL00000{n}" for n, prefix in enumerate(PREFIXES)]
DROP = "\n".join(["; DROP List 2026/01/01", "; Expires: Fri, 02 Jan 2026", *ROWS, ""])
OBJECTS = [{"cidr": prefix, "sblid": "SBL1"} for prefix in PREFIXES] + [{"type": "metadata"}]


@pytest.fixture
def guard(build, testbed):
    return attach(build, testbed)


def test_published_formats_give_the_same_prefixes(guard):
    for name, (content, skipped) in {
        "semicolons": (DROP, 2),
        "hashes": (DROP.replace(";", "#"), 2),
        "crlf": (DROP.replace("\n", "\r\n"), 2),
        "utf16": (DROP.encode("utf-16"), 2),
        "json": ([json.dumps(row) for row in OBJECTS], 1),
        "csv": (["\ufeffwhy,network", *(f'"spam, mostly",{prefix}' for prefix in PREFIXES)], 1),
        "ipset": (["create s hash:net", *(f"add s {prefix}" for prefix in PREFIXES)], 1),
    }.items():
        assert guard.run("block load", "--list", name, guard.file(content)).stdout == (
            f"blocklist '{name}' has 3 entries: 3 added, 0 removed; "
            f"lines: 3 taken, {skipped} skipped, 0 rejected\n"
        )
        assert guard.listed("--list", name) == PREFIXES
    assert guard.passing("198.19.31.255", "198.19.32.0") == ["198.19.32.0"]


def test_a_load_replaces_only_its_own_list(guard):
    guard.run("block add", "198.19.0.1")
    guard.run("block load", "--list", "other", guard.file(["198.19.0.2"]))
    guard.run("block load", guard.file(["198.19.0.2", "198.19.0.3", "198.19.0.4"]))
    assert guard.passing("198.19.0.4") == []

    path = guard.file(["198.19.0.4", "198.19.0.5", "198.19.0.5/32"])
    piped = ["sh", "-c", 'cat "$0" | "$@"', path, *guard.command("block load", "-")]
    assert "2 entries: 1 added, 2 removed; lines: 3 taken" in guard.testbed.dut.run(piped).stdout
    assert guard.json("block check", "198.19.0.4")["block"]["drops"] == 1
    assert guard.passing(*addresses(5, "198.19.0.1")) == ["198.19.0.3"]


def test_a_bad_or_empty_file_leaves_the_old_list(guard):
    guard.run("block load", guard.file(DROP))

    for content, cause in [
        (["10.0.0.1", "# x", "10.0.0.010"], "feed.txt, line 3: '10.0.0.010' has a leading zero"),
        (["10.0.0.1", "\x1b[2J", "x"], "lines: 1 taken, 0 skipped, 2 rejected"),
        ("<html><h1>503</h1></html>", "feed.txt, line 1: this is HTML"),
        (gzip.compress(DROP.encode()), "zcat"),
        (guard.program.read_bytes()[:4096], "binary data"),
        ("; only comments\n", "--force"),
        ("", "--force"),
    ]:
        errors = guard.refuses("block load", guard.file(content))
        assert cause in errors
        assert "\x1b" not in errors
    assert "No such file" in guard.refuses("block load", guard.testbed.scratch / "missing")
    assert "Is a directory" in guard.refuses("block load", guard.testbed.scratch)
    assert guard.listed() == PREFIXES
    assert guard.passing("198.19.16.1") == []

    assert "0 added, 3 removed" in guard.run("block load", "--force", guard.file("")).stdout
    assert guard.passing("198.19.16.1") == ["198.19.16.1"]


def test_a_full_list_says_how_to_raise_its_capacity(build, testbed):
    guard = attach(build, testbed, "--capacity", 1024)
    many = addresses(1025, "198.19.0.0")
    cure = "capacity is 1024; raise it with 'pillion attach --dev dut0 --capacity N'"

    guard.run("block add", *many[:1022])
    assert cure in guard.refuses("block add", *many[1022:])
    for address in many[1022:1024]:
        guard.run("block add", address)
    assert cure in guard.refuses("block add", many[1024])
    assert guard.passing(many[0], *many[1023:]) == [many[1024]]

    guard.run("block del", *many[4:1024])
    guard.run("block load", guard.file(["198.19.200.1"]))
    path = guard.file(["# the duplicate takes no room", many[0], *many])
    errors = guard.refuses("block load", path)
    assert f"{many[1020]}/32 ({path}, line 1023) does not fit" in errors
    assert cure in errors
    assert guard.passing("198.19.200.1", many[9]) == [many[9]]

    guard.run("attach", "--capacity", 2048)
    guard.run("block load", path)
    assert guard.sizes() == {"feed": 1025, "manual": 4}


@pytest.mark.slow
def test_a_load_that_is_killed_leaves_one_whole_list(guard):
    old, new = "198.19.0.1", "198.19.0.2"
    count, moments = 50_000, 8
    large = guard.file([new, *addresses(count - 1, step=3)]).rename(guard.testbed.scratch / "large")
    small = guard.file([old])
    guard.run("block load", small)
    start = time.monotonic()
    guard.run("block load", large)
    duration = time.monotonic() - start
    outcomes = []

    for moment in range(moments):
        guard.run("block load", small)
        load = guard.testbed.dut.start(guard.command("block load", large))
        time.sleep(duration * moment / moments)
        load.kill()
        load.wait()
        outcomes.append((guard.sizes()["feed"], guard.passing(old, new)))
        assert outcomes[-1] in [(1, [new]), (count, [old])]
    assert (1, [new]) in outcomes


@pytest.mark.slow
@pytest.mark.unsanitized("the other tests run the same code, and this one would take long")
def test_a_million_entries_are_loaded_and_listed(guard):
    many = [*addresses(999_999, step=7), "198.19.0.7"]

    assert "1000000 added" in guard.run("block load", guard.file(many)).stdout
    assert guard.listed() == [f"{address}/32" for address in many]
    assert guard.passing("198.19.0.7", "198.19.0.8") == ["198.19.0.8"]
