"""Operators do not shut themselves out by accident."""

import shlex
import subprocess

import pytest

from bystanders import PATIENCE, start_sshd
from list_commands import attach
from pillion_lab.waiting import wait_until
from routing import ip

ADMIN = "198.18.0.2"
SESSION = {"SSH_CONNECTION": f"{ADMIN} 50000 198.18.0.1 22"}
PUBLIC_FEED = ["# private ranges too", "10.0.0.0/8", "198.18.0.0/15"]


@pytest.fixture
def guard(build, testbed_for_linux):
    return attach(build, testbed_for_linux)


@pytest.mark.slow
@pytest.mark.commands("ssh", "ssh-keygen", "sshd", "unshare")
def test_a_real_session_needs_force_and_outlives_a_trial(guard, tmp_path):
    dut, peer = guard.testbed.dut, guard.testbed.peer
    start_sshd(dut, tmp_path)
    (tmp_path / "known").write_text(f"{dut.address()} {(tmp_path / 'host_key.pub').read_text()}")
    options = ["BatchMode=yes", "IdentityAgent=none", f'UserKnownHostsFile="{tmp_path}/known"']
    add = shlex.join(map(str, guard.command("block add", ADMIN)))
    # As under sudo, only the command's parent has ssh's variables.
    script = f"""
        {add}; echo plain $?
        env -u SSH_CONNECTION -u SSH_CLIENT {add}; echo stripped $?
        {add} --force --confirm 0.5; echo forced $?
    """
    ssh = ["ssh", "-F", "none", "-i", tmp_path / "user_key", *(f"-o{word}" for word in options)]

    result = peer.run(
        [*ssh, "-oKexAlgorithms=curve25519-sha256", f"visitor@{dut.address()}", script]
    )
    assert result.stdout == "plain 1\nstripped 1\nforced 0\n"
    assert result.stderr.count(f"would cut off your own ssh session from {ADMIN}") == 2
    wait_until(lambda: guard.listed() == [], "the rollback")


@pytest.mark.commands("tmux")
def test_a_session_that_joined_tmux_later_counts(guard, tmp_path):
    dut = guard.testbed.dut
    tmux = ["tmux", "-f", "/dev/null", "-S", guard.testbed.scratch / "tmux"]
    dut.start([*tmux, "-D"])
    wait_until((guard.testbed.scratch / "tmux").exists, "tmux")
    dut.run([*tmux, "set", "-g", "update-environment", "", ";", "new", "-d", "cat"])
    client = [*dut.launcher(), "env", "SSH_CLIENT=fd00:77::7 50000 22", *tmux, "-C", "attach"]
    add = shlex.join(map(str, guard.command("block add", "fd00:77::/32")))

    with subprocess.Popen(client, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
        wait_until(lambda: dut.run([*tmux, "list-clients"]).stdout or None, "the client", PATIENCE)
        dut.run([*tmux, "run-shell", f"{add} 2>{tmp_path}/errors || true"])
    dut.run([*tmux, "kill-server"])
    assert "your own ssh session from fd00:77::7" in (tmp_path / "errors").read_text()


def test_a_feed_with_the_operators_own_network(guard):
    path = guard.file(PUBLIC_FEED)
    flagged = f"198.18.0.0/15 ({path}, line 3) covers this host's own subnet 198.18.0.0/24"

    assert flagged in guard.refuses("block load", path)
    errors = guard.refuses("block load", path, env=SESSION)
    assert flagged in errors
    assert f"ssh session from {ADMIN}" in errors
    assert guard.passing(ADMIN, "198.18.0.3") == [ADMIN, "198.18.0.3"]

    guard.run("allow add", "198.18.0.3")
    assert "line 3) would cut off your own ssh" in guard.refuses("block load", path, env=SESSION)
    guard.run("allow add", ADMIN)
    assert f"warning: {flagged}" in guard.run("block load", path, env=SESSION).stderr
    assert guard.passing(ADMIN, "198.18.0.4", "198.19.0.1") == [ADMIN]

    guard.run("allow add", "--list", "office", "198.18.0.0/24")
    assert guard.run("block load", path, env=SESSION).stderr == ""
    guard.run("allow flush", "--list", "manual", env=SESSION)
    for words, operand in [
        ("allow del", "198.18.0.0/24"),
        ("allow flush --list", "office"),
        ("allow load --list office", guard.file(["10.0.0.1"])),
    ]:
        command, subcommand, *flags = words.split()
        errors = guard.refuses(f"{command} {subcommand}", *flags, operand, env=SESSION)
        assert "198.18.0.0/15 in blocklist 'feed' would cut off" in errors
    assert "expires before" in guard.run("allow add --expire 1h", ADMIN, env=SESSION).stderr
    guard.run("allow del --force", "198.18.0.0/24", ADMIN, env=SESSION)
    assert guard.passing(ADMIN) == []


def test_only_a_new_entry_that_swallows_the_subnet_needs_force(guard):
    dut = guard.testbed.dut
    ip(dut, "route add default nexthop via 198.18.0.253 nexthop via 198.18.0.254")
    ip(dut, "route add default via fd00::fe", family=6)

    assert guard.run("block load", guard.file(["198.18.0.9", "198.18.0.64/26"])).stderr == ""
    errors = guard.run("block load", guard.file(["198.18.0.254", "fd00::fe"])).stderr
    assert "line 1) covers this host's own gateway 198.18.0.254" in errors
    assert "line 2) covers this host's own gateway fd00::fe" in errors
    assert "own subnet fd00::/64" in guard.refuses("block load", guard.file(["fc00::/7"]))
    assert "own subnet" in guard.run("block add", "fd00::/48").stderr
    assert "own subnet" in guard.run("block load", guard.file(["198.18.0.0/24"])).stderr

    guard.run("block flush", "--list", "feed")
    guard.run("block load", "--force", guard.file(PUBLIC_FEED))
    assert "own subnet" in guard.run("block load", guard.file(PUBLIC_FEED)).stderr


def test_a_bridges_subnet_is_its_ports_too(guard):
    bridge = ["link add br0 type bridge", "link set dut0 master br0"]
    ip(guard.testbed.dut, *bridge, "address add 198.19.5.1/24 dev br0")
    assert "subnet 198.19.5.0/24" in guard.refuses("block load", guard.file(["198.19.0.0/16"]))


def test_a_change_on_trial_is_confirmed_or_rolled_back(guard):
    kept, tried = "198.19.0.1", "198.19.0.2"
    assert "no change" in guard.refuses("confirm")
    assert "pillion confirm" in guard.run("block add", "--confirm", 600, kept).stderr
    assert "awaits confirmation" in guard.refuses("block add", tried)
    guard.run("confirm")
    assert "no change" in guard.refuses("rollback")

    guard.run("block load", "--list", "manual", "--confirm", 600, guard.file([tried]))
    assert guard.passing(kept, tried) == [kept]
    guard.run("rollback")
    assert guard.passing(kept, tried) == [tried]

    guard.run("block del", "--confirm", 0.2, kept)
    wait_until(lambda: guard.passing(kept) == [], "XDP to roll it back")
    assert "not confirmed in time" in guard.refuses("confirm")
    assert guard.listed() == [f"{kept}/32"]


def test_a_trial_of_rules_ends_with_that_of_the_lists(guard):
    sources = ["198.19.0.1", "198.19.0.2"]

    for ending, passing in [("rollback", sources), ("confirm", [])]:
        guard.run("block add", "--confirm", 600, sources[0])
        guard.run("rule add", "drop", "--src", sources[1], "--confirm", 600)
        assert guard.passing(*sources) == []
        assert len(guard.run(ending).stdout.splitlines()) == 2
        assert guard.passing(*sources) == passing
