"""A server warns of the rules that its traffic bypasses. test_doctor_rules.py judges many more."""

import pytest

from deployed import as_user, httpd_command, start_listening, unused_uid
from pillion_lab.programs import find_program
from transfers import assert_serves

pytestmark = pytest.mark.commands("nft")
native_only = pytest.mark.parametrize("xdp_mode", ["native"])


def load(testbed, rules, policy="accept"):
    file = testbed.scratch / "rules.nft"
    hook = f"type filter hook input priority 0; policy {policy}"
    file.write_text(f"table inet wall {{\nchain front {{\n{hook}\n{rules}\n}}\n}}\n")
    testbed.dut.run(["nft", "-f", file])


def warnings(httpd):
    return [line for line in httpd.process.stderr.splitlines() if "doctor" in line]


@native_only
def test_only_a_port_that_the_rules_would_stop_gets_a_warning(testbed, start_httpd, site):
    httpd = start_httpd(site)
    assert warnings(httpd) == []
    httpd.stop()

    load(testbed, "ct state established accept\ntcp dport { 22, 80 } accept", policy="drop")
    httpd = start_httpd(site)
    assert warnings(httpd) == []
    httpd.stop()

    httpd = start_httpd(site, "--cores", 2, port=81)
    [warning] = warnings(httpd)
    assert "port 81 bypasses nftables table inet wall, chain front, policy" in warning
    assert "`pillion doctor --dev dut0 --port 81`" in warning
    with testbed.peer.connect(testbed.dut.address(), 81) as connection:
        assert_serves(connection)


@native_only
def test_a_huge_chain_is_read_only_in_part(testbed, start_httpd, site):
    load(testbed, "\n".join(f"udp dport {port} drop" for port in range(1, 11_000)))
    [warning] = warnings(start_httpd(site))
    assert "were not all checked (there are too many)" in warning


@pytest.mark.commands("setpriv")
def test_a_server_that_is_not_root_warns_too(build, testbed):
    load(testbed, "tcp dport 8080 log\ntcp dport 8080 reject")
    command = [*as_user(unused_uid()), *httpd_command(build, testbed, "--port", 8080)]
    log = start_listening(testbed.dut, command).stderr
    assert "chain front, rule handle 3, which could drop it, and 1 more" in log


def test_a_listen_after_dropping_privileges_warns_too(build, testbed):
    load(testbed, "tcp dport { 22, 7000 } drop")
    program = testbed.dut.start(
        [find_program("tests/netns/dropper", build), "alone", "nobody", "dut0"]
    )
    program.wait_for_line("outcome: dropped")
    assert "port 7000 bypasses nftables table inet wall" in program.stderr


def test_an_mtcp_server_warns_once_for_all_its_cores(build, testbed):
    load(testbed, "tcp dport 7000 drop")
    configuration = testbed.scratch / "mtcp.conf"
    configuration.write_text("port = dut0\n")
    program = find_program("tests/mtcp/mtcp-echo", build)
    server = testbed.dut.start([program, configuration, 2, "serve", 7000, 0, 1])
    for core in (0, 1):
        server.wait_for_line(f"core {core} listens")
    assert server.stderr.count("port 7000 bypasses") == 1
