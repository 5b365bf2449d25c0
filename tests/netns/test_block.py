"""The commands that edit and show the blocklists and the allowlists."""

import socket

import pytest

from list_commands import Guard, addresses, attach
from pillion_lab.waiting import wait_until
from transfers import assert_serves


@pytest.fixture
def guard(build, testbed):
    return attach(build, testbed)


def test_listed_sources_are_dropped_and_counted(build, testbed, xdp_mode):
    guard = attach(build, testbed, "--xdp", xdp_mode)
    sources = ["198.19.0.7", "198.19.0.8", "198.19.16.1", "198.19.16.2", "fd00:1::7", "fd00:2::7"]
    assert guard.listed() == []
    assert guard.passing(*sources) == sources

    guard.run("block add", "198.19.0.7", "198.19.16.9/20", "fd00:1::/32")
    guard.run("allow add", "198.19.16.2")
    assert guard.passing(*sources) == ["198.19.0.8", "198.19.16.2", "fd00:2::7"]
    assert [line.split() for line in guard.run("block list").stdout.splitlines()] == [
        [prefix, "list=manual", "drops=1", "expires=never"]
        for prefix in ("198.19.0.7/32", "198.19.16.0/20", "fd00:1::/32")
    ]
    assert guard.json("allow list")["entries"] == [
        {"prefix": "198.19.16.2/32", "list": "manual", "saved": 1, "expires_in": None}
    ]

    guard.run("block del", "198.19.0.7/32", "fd00:1::/32")
    guard.run("allow del", "198.19.16.2")
    assert guard.passing(*sources) == ["198.19.0.7", "198.19.0.8", "fd00:1::7", "fd00:2::7"]


@pytest.mark.commands("nping")
def test_a_neighbour_is_blocked_without_a_word(build, testbed, xdp_mode):
    guard = attach(build, testbed, "--xdp", xdp_mode)
    dut, peer = testbed.dut, testbed.peer
    nping = ["nping", "--udp", "-N", "-c", 3, "--delay", "1ms", "-p", 7, "--data-string"]

    with dut.socket(kind=socket.SOCK_DGRAM) as service:
        service.bind(("", 7))
        assert guard.run("block add", peer.address()).stderr == ""
        peer.run([*nping, "blocked", dut.address()])
        wait_until(lambda: guard.json("block list")["entries"][0]["drops"] == 3, "three drops")
        guard.run("block del", peer.address())
        peer.run([*nping, "free", dut.address()])
        assert service.recv(100) == b"free"


@pytest.mark.matrix(xdp_mode="native")
def test_a_running_servers_pipeline_is_edited(build, testbed, httpd):
    guard = Guard(build, testbed)
    dut, peer = testbed.dut, testbed.peer

    with peer.connect(dut.address(6), 80) as bystander:
        guard.run("block load", guard.file([peer.address()]))
        with pytest.raises(TimeoutError):
            peer.connect(dut.address(), 80, timeout=0.2)
        assert guard.json("block lists")["lists"][0]["drops"] >= 1
        assert_serves(bystander)
    guard.run("allow add", peer.address())
    with peer.connect(dut.address(), 80) as client:
        assert_serves(client)


def test_check_names_the_entry_that_decides(guard):
    assert guard.json("block check", "10.1.2.3")["verdict"] == "unlisted"
    guard.run("block add", "--list", "wide", "10.0.0.0/8")
    guard.run("block add", "10.1.0.0/16")
    guard.run("allow load", "--list", "office", guard.file(["10.1.2.0-10.1.2.255"]))

    for address, words in {
        "10.9.9.9": "10.9.9.9 is blocked by 10.0.0.0/8 in list 'wide'",
        "::ffff:10.1.9.9": "10.1.9.9 is blocked by 10.1.0.0/16 in list 'manual'",
        "10.1.2.3/32": "10.1.2.3 is allowed by 10.1.2.0/24 in list 'office', "
        "which beats 10.1.0.0/16 in blocklist 'manual'",
        "fd00::9": "fd00::9 is unlisted: no entry covers it",
    }.items():
        assert guard.run("block check", address).stdout == words + "\n"
    report = guard.json("block check", "10.1.2.3")
    assert report["verdict"] == "allowed"
    assert (report["allow"]["list"], report["block"]["prefix"]) == ("office", "10.1.0.0/16")


def test_a_deletion_says_what_stands_in_its_way(guard):
    assert "is in no blocklist" in guard.refuses("block del", "10.0.0.1")
    guard.run("block load", guard.file(["10.0.0.0/8", "10.0.0.1"]))
    guard.run("block add", "10.0.0.1", "172.16.0.1")

    assert "part of 10.0.0.0/8 in list 'feed'" in guard.refuses("block del", "10.0.0.2")
    assert "but in 'feed'" in guard.refuses("block del", "--list", "manual", "10.0.0.0/8")
    assert "nothing was deleted" in guard.refuses("block del", "172.16.0.1", "172.16.0.2")
    assert guard.sizes() == {"feed": 2, "manual": 2}
    assert "still covered by 10.0.0.0/8" in guard.run("block del", "10.0.0.1", "10.0.0.1").stderr
    assert guard.listed() == ["10.0.0.0/8", "172.16.0.1/32"]

    guard.run("block flush", "--list", "feed")
    assert "no blocklist 'feed'" in guard.refuses("block flush", "--list", "feed")
    assert guard.sizes() == {"manual": 1}


def test_entries_expire(guard):
    saved = [
        "create s hash:ip timeout 9",
        "add s 10.0.0.1 timeout 1000",
        "add s 10.0.0.2 timeout 0",
    ]
    guard.run("block load", "--expire", "1h", guard.file(saved))
    sooner, later = (entry["expires_in"] for entry in guard.json("block list")["entries"])
    assert 900 < sooner <= 1001
    assert 3500 < later <= 3601

    guard.run("block add", "--expire", "0.2", "198.19.0.7")
    wait_until(lambda: guard.passing("198.19.0.7"), "the entry to expire")
    assert guard.sizes() == {"feed": 2}


@pytest.mark.commands("unshare")
def test_times_hold_from_a_time_namespace(testbed, guard):
    a_day_ahead = ["unshare", "--time", "--boottime", 86400, "--fork"]
    testbed.dut.run([*a_day_ahead, *guard.command("block add", "--expire", 1000, "198.19.0.7")])
    assert 900 < guard.json("block list")["entries"][0]["expires_in"] <= 1001
    testbed.dut.run([*a_day_ahead, *guard.command("block add", "--confirm", 0.2, "198.19.0.8")])
    wait_until(lambda: guard.passing("198.19.0.8"), "the roll-back")


def test_wrong_usage_changes_nothing(guard):
    for words, cause in {
        "block add 10.0.0.1 10.0.0.02": "'10.0.0.02' has a leading zero",
        "block add": "name an address",
        "block add --expire 1h30 10.0.0.1": "1h30m",
        "allow add --list a/b 10.0.0.1": "--list takes",
        "block check 10.0.0.0/8": "is a prefix",
        "block flush": "--list NAME is required",
        "block load": "the file is missing",
    }.items():
        assert cause in guard.run(words, status=2).stderr
    assert "programs" in guard.refuses("block add", "--list", "programs", "10.0.0.1")
    assert guard.listed() == []
    guard.run("detach")
    assert "pillion attach --dev" in guard.refuses("block add", "10.0.0.1")


def test_commands_at_once_lose_nothing(guard):
    """They also race to turn the stage on."""
    added = addresses(6)
    commands = [guard.command("block add", address) for address in added]
    commands += [guard.command("block load", guard.file(addresses(5000, "10.1.0.0")))]
    commands += [guard.command("allow add", "10.0.0.0/8")]

    for process in [guard.testbed.dut.start(command) for command in commands]:
        assert process.wait() == 0, process.describe()
    assert guard.sizes() == {"feed": 5000, "manual": 6}
    assert guard.sizes("allow") == {"manual": 1}
