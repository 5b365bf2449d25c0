"""A server warns of the rules that its traffic bypasses. test_doctor_rules.py judges many more."""

import pytest

from transfers import assert_serves

pytestmark = [pytest.mark.parametrize("xdp_mode", ["native"]), pytest.mark.commands("nft")]


def load(testbed, rules, policy="accept"):
    file = testbed.scratch / "rules.nft"
    hook = f"type filter hook input priority 0; policy {policy}"
    file.write_text(f"table inet wall {{\nchain front {{\n{hook}\n{rules}\n}}\n}}\n")
    testbed.dut.run(["nft", "-f", file])


def warnings(httpd):
    return [line for line in httpd.process.stderr.splitlines() if "doctor" in line]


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


def test_a_huge_chain_is_read_only_in_part(testbed, start_httpd, site):
    load(testbed, "\n".join(f"udp dport {port} drop" for port in range(1, 11_000)))
    [warning] = warnings(start_httpd(site))
    assert "were not all checked (there are too many)" in warning
