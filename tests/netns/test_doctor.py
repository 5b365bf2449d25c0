"""`pillion doctor` finds what is wrong, its cures work, and it changes nothing."""

import re
import signal
import socket

import pytest

from doctor import Doctor
from pillion_lab.waiting import wait_until
from test_startup_errors import state_of

pytestmark = pytest.mark.commands("ethtool", "ss", "setpriv")
native_only = pytest.mark.parametrize("xdp_mode", ["native"])
AS_STRANGER = ["setpriv", "--reuid", 12345, "--regid", 12345, "--clear-groups"]


@pytest.fixture
def doctor(testbed, build):
    return Doctor(testbed, build)


def having(findings, *severities):
    return [finding for finding in findings if finding["severity"] in severities]


@pytest.mark.commands("strace")
def test_a_sound_host_is_left_as_it_was(testbed, doctor):
    def state():
        tables = ["cat", "/proc/net/ip_tables_names", "/proc/net/ip6_tables_names"]
        return state_of(testbed.dut), testbed.dut.run(tables, check=False).stdout

    before = state()
    trace = testbed.scratch / "trace"
    # LeakSanitizer does not work under strace.
    through = ["env", "LSAN_OPTIONS=detect_leaks=0", "strace", "-o", trace, "-e", "bpf,bind,sendto"]
    findings = doctor.findings("--port", 80, through=through)
    calls = trace.read_text()
    assert "BPF_PROG_TYPE_XDP" in calls
    changes = r"attach_type=BPF_XDP, flags|RTM_SETLINK|RTM_NEW|^bind.*AF_INET"
    assert not re.search(changes, calls, re.M)
    assert re.findall(r"sxdp_ifindex=([^,]+)", calls) == ["0"]
    assert state() == before
    assert having(findings, "error", "warning", "unchecked") == []
    messages = "\n".join(finding["message"] for finding in findings)
    for expected in ("loads the XDP program", "AF_XDP, with multi", "XDP, without zero-copy"):
        assert expected in messages

    text = doctor.run("--port", 80).stdout
    assert all(finding["message"] in text for finding in findings)
    assert text.endswith("Nothing found stops Pillion on dut0: 0 errors, 0 warnings, 0 unchecked\n")


def test_each_command_cures_its_fault(build, testbed, doctor):
    foreign = f"object {build}/tests/netns/foreign.bpf.o section xdp"
    for fault, severity, subject, text in [
        (f"ip link set dut0 xdpdrv {foreign}", "error", "xdp", "program foreign (id"),
        (f"ip link set dut0 xdpgeneric {foreign}", "error", "xdp", "generic mode"),
        ("sysctl net.ipv4.ip_local_port_range='5000 5099'", "warning", "ports", "97 local ports"),
        ("ip link set dut0 mtu 500", "error", "mtu", "below 576"),
        ("ip link set dut0 down", "error", "link", "it is down"),
    ]:
        testbed.dut.run(["sh", "-c", fault])
        [finding] = doctor.about(subject)
        assert finding["severity"] == severity
        assert text in finding["message"]
        testbed.dut.run(["sh", "-c", finding["command"]])
        assert having(doctor.about(subject), severity) == []


def test_interfaces_that_cannot_serve(build, testbed, doctor):
    def script(text):
        testbed.dut.run(["sh", "-ec", text])

    missing = doctor.run(device="nonesuch")
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "no interface is named" in missing.stderr
    assert doctor.run("--port", 0).returncode == 2
    assert "not an Ethernet" in having(doctor.findings(device="lo"), "error")[0]["message"]

    odd = "a;$b'\x1b"
    testbed.dut.run(["ip", "link", "add", odd, "type", "veth", "peer", "name", "other"])
    assert "\x1b" not in doctor.run(device=odd).stdout
    testbed.dut.run(["ip", "link", "set", odd, "name", odd[:-1]])
    script(doctor.about("link", device=odd[:-1])[0]["command"])
    messages = [f["message"] for f in having(doctor.findings(device=odd[:-1]), "error", "warning")]
    assert messages == [
        "it has no carrier",
        "it has none that a client beyond the link could reach",
    ]

    script("ip link add br0 type bridge; ip link set other master br0 up")
    [finding] = having(doctor.findings(device="other"), "error")
    assert finding["command"] == "pillion doctor --dev br0"

    script("ip link add upper link dut0 up type macvlan")
    assert "generic XDP only" in doctor.about("driver", device="upper")[0]["message"]
    script(f"ip link set upper xdpgeneric object {build}/tests/netns/foreign.bpf.o section xdp")
    assert "upper, which is stacked on it" in having(doctor.findings(), "error")[0]["message"]


@pytest.mark.link(queues=2)
def test_a_veth_with_too_few_queues(testbed, doctor):
    testbed.dut.run(["ethtool", "-L", "dut0", "rx", 1])
    [finding] = doctor.about("driver")
    assert (finding["severity"], finding["command"]) == ("warning", "ethtool -L dut0 rx N")


def test_a_port_that_is_taken(testbed, doctor):
    with testbed.dut.socket(socket.AF_INET6) as holder:
        holder.bind(("::", 8080))
        holder.listen()
        assert doctor.about("port", "--port", 8080)[0]["severity"] == "error"
        assert doctor.about("port", "--port", 8081)[0]["severity"] == "ok"


@pytest.mark.commands("unshare")
def test_root_of_a_user_namespace(doctor):
    errors = having(doctor.findings(through=["unshare", "--map-root-user"]), "error")
    assert [finding["subject"] for finding in errors] == ["kernel", "kernel"]
    assert all("user namespace" in finding["cure"] for finding in errors)


def test_low_limits(doctor):
    through = ["prlimit", "--nofile=256", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"]
    findings = doctor.findings(through=through)
    [error], [warning] = having(findings, "error"), having(findings, "warning")
    assert error["message"] == "64 KiB may be locked, and the frames need at least 256"
    assert warning["subject"] == "descriptors"


@native_only
def test_another_user_is_told_what_was_not_checked(httpd, doctor):
    findings = doctor.findings("--port", httpd.port, through=AS_STRANGER)
    assert having(findings, "error") == []
    unchecked = {finding["subject"] for finding in having(findings, "unchecked")}
    assert unchecked == {"kernel", "port", "firewall", "programs"}
    [warning] = having(findings, "warning")
    assert "CAP_BPF, CAP_NET_ADMIN, CAP_NET_RAW, CAP_NET_BIND_SERVICE" in warning["message"]


@native_only
@pytest.mark.commands("nft")
def test_a_running_program(testbed, start_httpd, site, doctor):
    httpd = start_httpd(site, "--cores", 2, "--max-connections", 1, port=8080)
    rules = "add table inet t; add chain inet t c { type filter hook input priority 0; }"
    rules += "; add rule inet t c tcp dport 8080 drop; add rule inet t c tcp dport 80 drop"
    testbed.dut.run(["nft", rules])
    clients = [testbed.peer.socket() for _ in range(4)]
    for client in clients:
        client.connect_ex((testbed.dut.address(), httpd.port))
    wait_until(lambda: httpd.counters()["connections_over_limit"] >= 2, "refusals")

    findings = doctor.findings()
    for client in clients:
        client.close()
    assert having(findings, "error") == []
    warnings = having(findings, "warning")
    assert [f["rule"] for f in warnings if f["subject"] == "firewall"] == ["tcp dport 8080 drop"]
    assert any("no queue for 1 of its 2 workers" in f["message"] for f in warnings)
    [drops] = [finding for finding in warnings if finding["subject"] == "drops"]
    assert f"pillion-httpd (pid {httpd.process.pid}) counts" in drops["message"]
    assert "--max-connections" in drops["cure"]
    assert doctor.about("port", "--port", 8080)[0]["message"] == "Pillion serves 8080"


@pytest.mark.slow
@pytest.mark.parametrize("xdp_mode", ["generic"])
def test_a_stopped_program_in_generic_mode(httpd, doctor):
    httpd.process.send_signal(signal.SIGSTOP)
    findings = doctor.findings()
    httpd.process.send_signal(signal.SIGCONT)
    [unchecked], [warning] = having(findings, "unchecked"), having(findings, "warning")
    assert "kill -CONT" in unchecked["cure"]
    assert "runs in generic mode" in warning["message"]
