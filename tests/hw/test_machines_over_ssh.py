"""The path to real machines, taken over real ssh to machines made of namespaces."""

import json
import os
import signal
import sys

import pytest

from pillion_lab.cli import main
from pillion_lab.errors import LabError
from pillion_lab.gate.record import read_record
from pillion_lab.hardware.inventory import read_inventory
from pillion_lab.hardware.machines import open_machines
from pillion_lab.hardware.measure import measure
from pillion_lab.waiting import wait_until
from rack import ANY_CORE, COMMANDS, CORES, PATIENCE, open_rack

pytestmark = [pytest.mark.commands(*COMMANDS), pytest.mark.slow]

SHORT_SEARCH = {"vlans": [100, 200], "sizes": [128], "highest_rate": 200, "lateness": 1, "rest": 0}
SHORT_SEARCH |= dict.fromkeys(("seconds", "confirm_seconds", "drain"), 0.2)


@pytest.fixture(scope="module")
def machines_of_namespaces(privileged, build, tmp_path_factory):
    with open_rack(tmp_path_factory.mktemp("rack"), build) as made:
        made.as_found = made.condition()
        yield made


@pytest.fixture
def rack(machines_of_namespaces):
    """Every test must leave it as it was."""
    made = machines_of_namespaces
    yield made
    for process in made.lab.processes:
        process.kill()
    try:
        wait_until(lambda: made.condition() == made.as_found, "the restoration", PATIENCE / 2)
    except LabError:
        assert made.condition() == made.as_found


def lab(rack, capsys, *arguments):
    with rack.as_the_lab():
        status = main(list(map(str, arguments)))
    return status, *capsys.readouterr()


def refusal_of(rack, capsys, **changes):
    times = rack.dut.times_of_tuning()
    arguments = ["--inventory", rack.inventory(**changes), "--results", rack.home]
    status, _, error = lab(rack, capsys, "hw", "run", *arguments)
    assert status == 1
    assert "nothing was changed" in error
    assert rack.dut.times_of_tuning() == times
    return error


WRONG = {
    "one generator": (
        {"far": {"ssh_options": {"Port": 9}}},
        ["far: cannot reach 198.18.9.3", "Connection refused"],
    ),
    "hardware": (
        {
            "dut": {"driver": "i40e", "numa_node": 0, "queues": 5},
            "near": {"cores": [8191], "numa_node": 7, "tuning": {"features": {"warp": True}}},
            "far": {"tuning": {"governor": "turbo", "features": {"loopback": True}}},
        },
        [
            "dut: driver is i40e, but test0 has veth",
            f"dut: cores has [{CORES[-1]}], but NUMA node 0 has the CPUs [{CORES[0]}]",
            "dut: queues is 5, but test0 allows 4",
            "near: cores has [8191], but the CPUs online are",
            "near: numa_node is 7, but the nodes are 0, 1",
            "near: tuning.features.warp is not in `ethtool -k test0`",
            f"far: tuning.governor is turbo, but CPU {CORES[-1]} offers performance powersave",
            "far: tuning.features.loopback is fixed",
        ],
    ),
    "the session's interface": (
        {
            "dut": {"interface": "mgmt0"},
            "near": {"interface": "mgmt0", "ipv4": "198.18.9.2", "ipv6": None},
            "far": {"interface": "eth7"},
        },
        [
            "dut: mgmt0 carries the ssh session, through top0",
            "dut: no interrupt belongs to a queue of mgmt0",
            "near: mgmt0 carries the ssh session, which",
            "near: dut's address 198.18.0.1 is reached through test0",
            "far: there is no interface eth7; it has lo, mgmt0, test0",
        ],
    ),
    "addresses": (
        {
            "spoofed": ["198.18.9.0/24"],
            "run": {"port": 22},
            "near": {"ipv4": "198.18.7.2"},
            "far": {"ssh": "nobody@198.18.9.3"},
        },
        [
            "dut: spoofed has 198.18.9.0/24, which holds the ssh client's address",
            "dut: spoofed has 198.18.9.0/24, but 198.18.9.0/24 is in use here",
            "dut: something listens on port 22",
            "dut: near's address 198.18.7.2 is reached through 198.18.9.254",
            "near: test0 lacks the address 198.18.7.2; it has 198.18.0.2",
            "far: cannot reach nobody@198.18.9.3: sudo: ",
        ],
    ),
    "one machine twice": (
        {"near": {"directory": "/nowhere"}, "far": {"ssh": "198.18.9.1"}},
        ["it is the same machine as", "near: directory is /nowhere"],
    ),
}


@pytest.mark.parametrize(("changes", "expected"), WRONG.values(), ids=WRONG)
def test_a_wrong_inventory_is_refused_by_name_before_any_change(rack, capsys, changes, expected):
    error = refusal_of(rack, capsys, **changes)
    assert [text for text in expected if text not in error] == [], error


def test_a_tunnel_a_missing_tool_and_a_missing_port_are_refused(rack, capsys):
    trex = {"tools": ["trex"], "trex_directory": "/opt/trex", "mac": "02:00:00:00:00:09"}
    with rack.near.lacking("/usr/bin/nping"), rack.tunnel_to(rack.dut) as login:
        error = refusal_of(rack, capsys, dut=login, far={"interface": "ffff:ff:1f.7", **trex})
    assert "dut: test0 carries the ssh session, through a tunnel" in error
    assert "near: nping is not installed: apt-get install nmap" in error
    assert "far: there is no PCI device ffff:ff:1f.7" in error


def test_a_missing_trex_is_refused_before_any_tuning(rack, capsys):
    inventory = rack.inventory(near=None, far={"tools": ["trex"], "trex_directory": "/nowhere"})
    times = rack.dut.times_of_tuning()
    status, _, error = lab(
        rack, capsys, "hw", "run", "--inventory", inventory, "--results", rack.home
    )
    assert status == 1
    assert "far has no /nowhere/" in error
    assert rack.dut.times_of_tuning() == times


def test_another_machine_with_the_address_is_noticed(rack, capsys):
    address = ["198.18.0.1/32", "dev", "test0"]
    rack.lab.run(["ip", "link", "set", "t-dut", "nomaster"])
    rack.far.run(["ip", "address", "add", *address])
    rack.near.run(["ip", "neighbour", "flush", "dev", "test0"])
    try:
        error = refusal_of(rack, capsys, far=None)
    finally:
        rack.far.run(["ip", "address", "delete", *address])
        rack.near.run(["ip", "neighbour", "flush", "dev", "test0"])
        rack.lab.run(["ip", "link", "set", "t-dut", "master", "test"])
    assert "near: on test0, 02:00:00:00:00:03 answers for 198.18.0.1" in error


def test_check_records_and_warns_as_a_user_with_sudo(rack, capsys):
    login = {"ssh": "sudoer@198.18.9.1", "tuning": {"governor": "performance"}}
    inventory = rack.inventory(dut=login, far=None)
    status, output, error = lab(rack, capsys, "hw", "check", "--json", "--inventory", inventory)
    assert status == 0, error
    report = json.loads(output)
    dut, warnings = report["machines"]["dut"], "\n".join(report["warnings"])
    assert (dut["kernel"], dut["driver"]) == (os.uname().release, "veth")
    assert (dut["queues"], dut["megabits"]) == (4, 10000)
    assert dut["interrupts"] == [{"number": 51 + q, "queue": q, "cpus": ANY_CORE} for q in (0, 1)]
    assert "near: the governor" in warnings
    assert "dut: the governor" not in warnings, "a run would see to it"
    for text in ("irqbalance may move", "interrupt 51, 52 is not", "a hyperthread"):
        assert text in warnings


def test_run_measures_with_every_generator(rack, capsys, tmp_path):
    loads = ["keep-alive", "close", "udp-flood"]
    arguments = ["--inventory", rack.inventory(run={"loads": loads}), "--results", tmp_path]
    status, output, error = lab(rack, capsys, "hw", "run", "--rounds", 1, *arguments)
    assert status == 0, error
    assert rack.condition() == rack.as_found
    [record] = map(read_record, tmp_path.iterdir())
    assert sorted(record.generators_expected) == list(record.generators_ran) == ["far", "near"]
    assert [metric.name for metric in record.metrics] == loads
    for metric in record.metrics:
        assert metric.name in output
        assert set(metric.samples) == {"pillion", "io_uring", "sockets", "linux"}
    assert record.settings["mode"] == {"xdp_mode": "native", "zero_copy": False}
    found, tuned = (record.state["dut"][when] for when in ("found", "tuned"))
    assert set(found["governors"].values()) >= {"powersave"}
    assert [tuned["governors"][str(core)] for core in CORES] == ["performance"] * 2
    assert [each["cpus"] for each in tuned["interrupts"]] == list(map(str, CORES))
    assert (found["queues"], tuned["queues"]) == (4, 2)
    assert (len(found["irqbalance"]), tuned["irqbalance"]) == (1, [])
    assert [s["features"]["tcp-segmentation-offload"] for s in (found, tuned)] == ["on", "off"]


def test_ipv6_is_flooded_and_the_search_counts_what_the_scrubber_returns(rack):
    run = {"loads": ["syn-flood"], "ipv6": True}
    inventory = rack.inventory(near=None, run=run, rfc2544=SHORT_SEARCH, spoofed=["fd00:f100::/32"])
    with rack.as_the_lab():
        record = measure(inventory, lambda _: True)
    assert record.failures == []
    assert record.state["the loads"]["syn-flood on pillion, frames/s"][0] > 0
    [found] = record.state["the loads"]["rfc2544-128"]
    assert record.metrics[-1].samples == {"pillion": [found["rate"]]}
    assert any(trial["sent"] == trial["through"] > 0 for trial in found["trials"])


@pytest.mark.outside("TRex", variable="PILLION_TREX")
def test_trex_asks_floods_and_searches(rack):
    trex = {"tools": ["trex"], "trex_directory": os.environ["PILLION_TREX"]}
    inventory = rack.inventory(
        near={"tools": ["ab"]},
        far=trex,
        run={"loads": ["keep-alive", "syn-flood"], "seconds": 1},
        rfc2544=SHORT_SEARCH,
    )
    with rack.as_the_lab():
        record = measure(inventory, lambda _: True)
    assert record.failures == []
    assert (record.rounds, record.generators_ran) == (1, ["far", "near"])


def test_a_generator_that_fails_shows_in_the_record(rack):
    def enough(record):
        assert record.generators_ran == ["far", "near"]
        for program in rack.far.home.glob("tmp/*/*/real/pillion-load"):
            program.unlink()
        return record.rounds > 1

    inventory = rack.inventory(near={"tools": ["pillion-load"]}, run={"loads": ["keep-alive"]})
    with rack.as_the_lab():
        record = measure(inventory, enough)
    samples = record.metrics[0].samples
    assert samples["linux"] == max(samples["io_uring"], samples["sockets"])
    assert (record.rounds, record.generators_ran) == (1, ["near"])
    [failure] = record.failures
    assert failure.startswith("keep-alive, sockets: pillion-load on far: ")
    assert rack.condition() == rack.as_found


def start_a_long_run(rack, **changes):
    inventory = rack.inventory(far=None, run={"seconds": 20}, **changes)
    process = rack.start_lab("hw", "run", "--inventory", inventory, "--results", rack.home)
    wait_until(lambda: rack.near.pid_of("ab") or not process.running, "the load", PATIENCE)
    assert process.running, process.describe()
    assert rack.dut.pid_of("pillion-httpd")
    assert (rack.dut.home / "irq/52/smp_affinity_list").read_text() == f"{CORES[1]}\n"
    return process


def test_a_second_lab_is_refused_and_ctrl_c_restores(rack, capsys):
    first = start_a_long_run(rack)
    error = refusal_of(rack, capsys, near=None)
    assert f"dut: another lab is using it as dut of rack, for process {first.pid}" in error
    first.send_signal(signal.SIGINT)
    assert first.wait() == 1
    assert first.stderr.endswith("pillion-lab: interrupted\n")
    assert rack.condition() == rack.as_found


def test_the_machines_restore_themselves_when_the_lab_is_killed(rack):
    start_a_long_run(rack, lease=3600).kill()  # so that it is not the lease that restores
    wait_until(lambda: rack.condition() == rack.as_found, "the restoration", PATIENCE)


def test_a_machine_restores_itself_when_its_cable_is_cut(rack):
    process = start_a_long_run(rack, lease=3)
    rack.lab.run(["ip", "link", "set", "m-dut", "nomaster"])
    try:
        wait_until(lambda: rack.dut.condition() == rack.as_found["dut"], "the lease", PATIENCE)
        assert process.wait() == 1
    finally:
        rack.lab.run(["ip", "link", "set", "m-dut", "master", "management"])
    assert "dut restores itself 3 s after the cut" in process.stderr


def test_the_next_lab_restores_what_a_killed_agent_left(rack):
    inventory = read_inventory(rack.inventory(far=None))

    def kill_the_agent():
        with open_machines(inventory) as machines:
            machines.prepare()
            machines.dut.start(["sh", "-c", "sleep 600 &"]).wait()
            os.kill(rack.dut.pid_of("python3"), signal.SIGKILL)

    with rack.as_the_lab():
        with pytest.raises(LabError, match="dut was disconnected"):
            kill_the_agent()
        assert rack.dut.pid_of("sleep")
        with open_machines(inventory) as machines:
            assert any("--set-channels test0 rx 4 tx 4" in line for line in machines.warnings())
    assert rack.condition() == rack.as_found


def test_the_checks_for_real_machines_pass(rack, pytestconfig):
    tests = pytestconfig.rootpath / "tests/hw/test_machines.py"
    command = [sys.executable, "-m", "pytest", tests, "--inventory", rack.inventory(far=None)]
    options = ["-p", "no:cacheprovider", "--basetemp", rack.home / "pytest"]
    assert " 5 passed " in rack.lab.run([*command, *options], timeout=5 * PATIENCE).stdout
