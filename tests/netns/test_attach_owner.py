"""The users whom root gives pins: an interface's owner, and one whose programs may join."""

import json
import pwd
import re
import shlex
from contextlib import closing

import pytest

from attached import NO_ADMIN, SHELL, SMALL_LISTS, SOURCE, Machine, blocked, refusal, udp_path
from deployed import as_user, assert_serves_anew, httpd_command, start_listening, unused_uid
from pillion_lab.guard import Guard
from pillion_lab.host import Interface
from pillion_lab.namespace import NamespaceHost
from pillion_lab.programs import find_program
from pillion_lab.waiting import wait_until

pytestmark = pytest.mark.commands("unshare", "nsenter", "findmnt", "setpriv", "prlimit")

NOBODY = as_user(pwd.getpwnam("nobody").pw_uid, [])
OWNED = ("--owner", "nobody", *SMALL_LISTS)
ENTRY = f"{SOURCE}/32"


@pytest.fixture
def machine(build, testbed):
    with closing(Machine(build, testbed)) as made:
        yield made


def test_the_owner_edits_lists_and_reads_counters(build, testbed, machine):
    machine.guard().attach("native", *OWNED)
    owner = machine.guard(*NOBODY)
    with udp_path(testbed) as (sender, receiver):
        owner.run("block add", SOURCE, "--confirm", 600)
        owner.run("confirm")
        sender.send(b"blocked")
        wait_until(lambda: blocked(owner) == {ENTRY: 1}, "the drop to be counted")
        owner.run("allow add", SOURCE)
        sender.send(b"allowed")
        assert receiver.recv(10) == b"allowed"
    # This one keeps root's group, which is the pins' too.
    status = machine.guard("setpriv", "--reuid=nobody").run("status").stdout
    assert "pillion detach" in status
    assert "1 blocked and 1 allowed" in status

    # A server of root's does not answer the owner, which is no failure.
    start_listening(testbed.dut, httpd_command(build, testbed))
    stats = owner.run("stats", "--interval", 0)
    assert ("blocked" in stats.stdout, stats.stderr) == (True, "")


@pytest.mark.commands("bpftool")
def test_the_owner_can_do_no_more_and_others_nothing(testbed, machine):
    root, owner = machine.guard().attach("native", *OWNED), machine.guard(*NOBODY)
    root.run("rule add", "drop", "--proto", "udp")
    program = testbed.dut.xdp_program()
    for command in (["rule add", "pass"], ["rule list"], ["attach"], ["admit", "--user", 1]):
        assert "may only edit its lists" in refusal(owner, *command)
    assert "run this as root" in refusal(owner, "detach", "--force")
    assert testbed.dut.xdp_program() == program

    [pins] = machine.pins()
    writable = {}
    for path in machine.run("find", pins, "-regex", ".*/[0-9]+").stdout.split():
        shown = machine.run("bpftool", "--json", "map", "show", "pinned", path)
        name = json.loads(shown.stdout)["name"]
        writable[name] = machine.run("find", path, "-perm", "-o=w").stdout != ""
    others = {name: may for name, may in writable.items() if not name.startswith(("list_", "ban"))}
    assert others == {"counters": False, "pillion.rodata": False}
    assert "Read-only" in machine.run(*NOBODY, "chmod", "755", pins, check=False).stderr

    stranger = as_user(unused_uid(), [])
    assert "denied" in machine.run(*stranger, "ls", pins, check=False).stderr
    for command in (["block add", SOURCE], ["block list"], ["detach"]):
        assert "no permission" in refusal(machine.guard(*stranger), *command)


def test_pins_follow_swaps_and_owners_and_go_with_the_pipeline(testbed, machine):
    root, owner = machine.guard().attach("native", *OWNED), machine.guard(*NOBODY)
    for command in (["attach"], ["attach", "--capacity", 5], ["rule add", "pass"]):
        root.run(*command)
        assert len(machine.pins()) == 1
    owner.run("block add", SOURCE)
    assert list(blocked(root)) == [ENTRY]

    heir_id = unused_uid()
    heir = machine.guard(*as_user(heir_id, []))
    root.run("attach", "--owner", heir_id)
    assert "no permission" in refusal(owner, "block list")
    assert list(blocked(heir)) == [ENTRY]
    root.run("attach", "--owner", "root")
    assert "no permission" in refusal(heir, "block list")
    assert machine.pins() == []

    root.run("attach", "--owner", "nobody")
    root.run("detach")
    assert machine.pins() == []
    assert "pillion" not in machine.run("ls", "/run").stdout.split()


def test_pins_are_there_at_once_for_the_shell_that_made_them(build, testbed, machine):
    program = find_program("pillion", build)
    script = '"$0" attach --dev dut0 --owner nobody --capacity 9 && "$@" "$0" block list --dev dut0'
    machine.run(*SHELL, *testbed.dut.launcher(), "sh", "-c", script, program, *NOBODY)
    assert len(machine.pins()) == 1


def test_pins_outlast_a_command_that_has_no_parent_in_its_container(build, testbed, machine):
    contain = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    container = testbed.dut.start([*machine.inside, *contain, "sh", "-c", "echo up; sleep 600"])
    container.wait_for_line("up")
    own = f"/proc/{container.pid}/ns"
    # As `docker exec` does.
    enter = ["nsenter", f"--mount={own}/mnt", f"--pid={own}/pid_for_children"]
    enter += testbed.dut.launcher()
    Guard(testbed.dut, build, enter).attach("native", *OWNED)
    Guard(testbed.dut, build, [*enter, *NOBODY]).run("block add", SOURCE)
    container.kill()


def test_namespaces_and_reused_interfaces_never_mix(build, testbed, make_testbed):
    def spare(host):
        host.run(["ip", "link", "add", "spare0", "index", 77, "type", "veth"])
        return NamespaceHost(host.namespace, Interface("spare0", "", "", ""), testbed.scratch)

    here, there = spare(testbed.dut), spare(make_testbed().dut)
    with closing(Machine(build, testbed)) as machine:
        for host, entry in ((here, "198.19.0.1/32"), (there, "198.19.0.2/32")):
            machine.guard(host=host).attach("generic", *OWNED)
            machine.guard(*NOBODY, host=host).run("block add", entry)
            assert list(blocked(machine.guard(host=host))) == [entry]

        here.run(["ip", "link", "delete", "spare0"])
        spare(here)
        assert len(machine.pins()) == 2
        assert "has no Pillion pipeline" in refusal(machine.guard(*NOBODY, host=here), "block list")
        machine.guard(host=here).attach("generic", *SMALL_LISTS)
        assert "no permission" in refusal(machine.guard(*NOBODY, host=here), "block list")
        assert len(machine.pins()) == 1
        assert list(blocked(machine.guard(*NOBODY, host=there))) == ["198.19.0.2/32"]


def test_a_directory_that_others_control_gets_no_pins(machine):
    machine.run("install", "--directory", "--owner", "nobody", "/run/pillion")
    text = refusal(machine.guard(), "attach", *OWNED)
    assert "must be root's" in text
    assert "has no owner" in text
    assert machine.pins() == []


def test_the_units_server_joins_with_no_more_capabilities(build, testbed, machine):
    text = (build / "systemd/pillion-httpd@.service").read_text()
    unit = dict(re.findall(r"^(\w+)=(.*)", text, re.M))
    assert "pillion-guard@%i.service" in unit["After"].split()
    assert "CAP_SYS_ADMIN" not in unit["CapabilityBoundingSet"]
    root, user = machine.guard().attach("native", *OWNED), unused_uid()

    def run_line(name):
        prefix, verb, *flags = shlex.split(unit[name])
        assert re.fullmatch(r"-\+.*/pillion", prefix)
        root.run(verb, *[{"%I": "dut0", unit["User"]: user}.get(flag, flag) for flag in flags])

    granted = unit["AmbientCapabilities"].lower().replace("cap_", "").split()
    command = [*machine.inside, *as_user(user, granted), *httpd_command(build, testbed)]
    refused = testbed.dut.run(command, check=False)
    assert f"'pillion admit --dev dut0 --user {user}'" in refused.stderr

    run_line("ExecStartPre")
    root.run("attach")
    server = start_listening(testbed.dut, command)
    run_line("ExecStartPost")
    assert [".owner." in path for path in machine.pins()] == [True]
    assert_serves_anew(testbed.peer, testbed.dut.address())

    # It lends the pipeline, but a swap that could not move the owner's pins is refused.
    assert "cannot pin" in refusal(machine.guard(*NO_ADMIN), "attach")
    machine.guard(*NOBODY).run("block add", SOURCE)
    assert server.stop() == 0
    program = testbed.dut.xdp_program()
    run_line("ExecStopPost")
    assert testbed.dut.xdp_program() == program
