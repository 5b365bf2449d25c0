"""Which rules count as bypassed by port 80 of dut0. A server's warning uses the same judge."""

import socket

import pytest

from doctor import Doctor

pytestmark = pytest.mark.commands("nft")

POLICY = "policy"


def chain(rules, hook="input", policy="accept", kind="filter", family="inet", more=""):
    head = f"type {kind} hook {hook} priority 0; policy {policy};"
    return f"table {family} t {{\n{more}\nchain c {{\n{head}\n{rules}\n}}\n}}\n"


def closed(rules, **options):
    return chain(rules, policy="drop", **options)


ESTABLISHED = "ct state established,related accept\n"
SIDE = "chain side {\ntcp dport 22 drop\nip saddr 198.18.7.0/24 drop\n}"
OPEN = "chain open {\naccept\n}\nchain back {\nreturn\ndrop\n}"

# The rule set, and the rules that must be quoted, in their order.
NFTABLES = [
    (chain(""), []),
    (closed("drop", hook="forward"), []),
    (closed(""), [POLICY]),
    (closed("", more="flags dormant"), []),
    (closed("", family="ip6"), [POLICY]),
    (closed("", hook='ingress device "lo"', family="netdev"), []),
    (closed("", hook='ingress device "dut0"', family="netdev"), [POLICY]),
    (closed("", hook='egress device "dut0"', family="netdev"), [POLICY]),
    (closed("", hook='ingress device "dut0"'), [POLICY]),
    (closed("", family="arp"), []),
    (
        chain(
            """udp dport 80 drop
            meta l4proto { udp, icmp } drop
            ip protocol != tcp drop
            iifname "eth*" drop
            iif lo drop
            iifname != "dut0" drop
            tcp dport 22 drop
            tcp dport != 80 drop
            tcp dport < 80 drop
            tcp dport 81-90 drop
            tcp dport != 70-90 drop
            tcp dport { 22, 443 } drop
            tcp dport { 1-79, 81-65535 } drop
            tcp dport != { 80, 443 } drop
            ip saddr . tcp dport { 198.18.0.2 . 22 } drop
            tcp sport 5 tcp dport 81 drop
            ip daddr 198.18.9.0/24 drop
            ip6 daddr fd00:9::/32 drop
            ct state invalid drop
            meta pkttype broadcast drop
            fib daddr type != local drop
            tcp flags & (syn | fin) == syn | fin drop
            tcp dport 80 counter"""
        ),
        [],
    ),
    *(
        (chain(rule), [rule])
        for rule in (
            "tcp dport 80 drop",
            "tcp dport { 22, 80 } reject",
            "tcp dport { 22, 70-80 } drop",
            "tcp dport >= 80 drop",
            "tcp sport 5 drop",
            'iifname "du*" drop',
            "ip daddr 198.18.0.0/24 drop",
            "ip6 daddr fd00::1 drop",
            "ip saddr . tcp dport { 198.18.0.2 . 80 } drop",
            "ct state new limit rate over 5/second drop",
            "tcp dport vmap { 22 : accept, 80 : drop }",
            'tcp dport 80 log prefix "web"',
            "meta mark set 0x00000001",
        )
    ),
    (chain("ip saddr @bad drop", more="set bad { type ipv4_addr; }"), ["ip saddr @bad drop"]),
    (closed(ESTABLISHED + "tcp dport { 22, 80 } ct state { new, untracked } accept"), []),
    (closed(ESTABLISHED + "tcp dport 22 accept"), [POLICY]),
    (closed("tcp dport 80 ct state new accept"), [POLICY]),
    (closed("tcp dport 80 ip saddr 198.18.0.2 accept"), [POLICY]),
    (closed("tcp dport 80 meta nfproto ipv4 accept"), [POLICY]),
    (closed("tcp dport 80 limit rate 5/second accept"), [POLICY]),
    (chain("tcp dport 80 accept\ndrop"), []),
    (chain("tcp dport 22 jump side", more=SIDE), []),
    (chain("jump side\njump side", more=SIDE), ["ip saddr 198.18.7.0/24 drop"]),
    (closed('iifname vmap { "dut0" : jump open, "lo" : drop }', more=OPEN), []),
    (closed("tcp dport vmap { 22 : drop, * : accept }"), []),
    (closed("jump back\naccept", more=OPEN), []),
    (closed("goto back\naccept", more=OPEN), [POLICY]),
    (closed(ESTABLISHED, hook="output"), []),
    (chain("tcp sport 80 drop\ntcp sport 81 drop", hook="output"), ["tcp sport 80 drop"]),
    (chain('oifname "dut0" masquerade', hook="postrouting", kind="nat"), []),
    (
        chain("tcp dport 80 redirect to :8080", hook="prerouting", kind="nat"),
        ["tcp dport 80 redirect to :8080"],
    ),
]

UNRELATED = """
    -A FORWARD -j DROP
    -A INPUT -p udp -j DROP
    -A INPUT ! -p tcp -j DROP
    -A INPUT -i eth+ -j DROP
    -A INPUT ! -i dut0 -j DROP
    -A INPUT -p tcp --dport 22 -j REJECT
    -A INPUT -p tcp ! --dport 80 -j DROP
    -A INPUT -p tcp -m multiport --dports 22,81:90 -j DROP
    -A INPUT -p tcp --tcp-flags ALL NONE -j DROP
    -A INPUT -m conntrack --ctstate INVALID -j DROP
    -A INPUT -m addrtype ! --dst-type LOCAL -j DROP
    -A INPUT -d {elsewhere} -j DROP
    -A INPUT -p tcp --dport 80
    -A OUTPUT -p tcp --sport 22 -j DROP
"""
OPENED = """
    :INPUT DROP
    :web -
    -A INPUT -m state --state ESTABLISHED -j ACCEPT
    -A INPUT -j web
    -A web -p tcp --syn --dport {} -m comment --comment open -j ACCEPT
"""
# The filter table, and a part of each finding's message.
IPTABLES = [
    (UNRELATED, []),
    (UNRELATED + "-A INPUT -i du+ -d {ours} -p tcp --dport 80 -j DROP", ["chain INPUT, rule"]),
    (OPENED.format(80), []),
    (OPENED.format(22), ["table {family}filter, chain INPUT, policy"]),
    (":web -\n-A INPUT -g web\n-A web -p tcp -m multiport --dports 22,70:80 -j LOG", ["chain web"]),
    ("-A OUTPUT -o dut0 -p tcp --sport 80 -j REJECT", ["chain OUTPUT, rule"]),
]


@pytest.fixture
def bypassed(testbed, build):
    def bypassed(*arguments):
        findings = Doctor(testbed, build).about("firewall", *(arguments or ("--port", 80)))
        assert all(finding["severity"] in ("ok", "warning") for finding in findings)
        return [finding for finding in findings if finding["severity"] == "warning"]

    return bypassed


def load(testbed, text, command=("nft", "-f")):
    file = testbed.scratch / "rules"
    file.write_text("\n".join(line.strip() for line in text.splitlines()) + "\n")
    testbed.dut.run([*command, file])


@pytest.mark.slow
@pytest.mark.kernel_tcp(connections=2 * sum(not quoted for _, quoted in NFTABLES))
def test_nftables(testbed, bypassed):
    for rules, expected in NFTABLES:
        load(testbed, "flush ruleset\n" + rules)
        quoted = [finding["rule"] for finding in bypassed()]
        assert [POLICY if q.endswith("policy drop;") else q for q in quoted] == expected, rules
        if not expected:
            assert_linux_serves(testbed)


def assert_linux_serves(testbed):
    """Linux itself must agree that nothing is in the way."""
    with testbed.dut.socket(socket.AF_INET6) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("::", 80))
        listener.listen()
        for family in (4, 6):
            with testbed.peer.connect(testbed.dut.address(family), 80):
                listener.accept()[0].close()


@pytest.mark.parametrize("kind", ["nft", "legacy"])
@pytest.mark.commands("iptables-legacy", "iptables-nft")
def test_iptables(testbed, bypassed, family, kind):
    tool = f"iptables-{kind}" if family == 4 else f"ip6tables-{kind}"
    names = {
        "ours": testbed.dut.address(family),
        "elsewhere": "198.18.9.0/24" if family == 4 else "fd00:9::/32",
        "family": "" if kind == "legacy" else "ip " if family == 4 else "ip6 ",
    }
    for rules, expected in IPTABLES:
        policy = "" if ":INPUT" in rules else ":INPUT ACCEPT\n"
        text = f"*filter\n{policy}{rules.format(**names).strip()}\nCOMMIT"
        load(testbed, text, [f"{tool}-restore", "-w", "10"])
        findings = bypassed()
        assert len(findings) == len(expected), text
        for finding, part in zip(findings, expected, strict=True):
            assert part.format(**names) in finding["message"]
            assert ("nftables" if kind == "nft" else tool) in finding["message"]
            assert "80" in finding["rule"] or "drop" in finding["rule"].lower()


@pytest.mark.commands("tc")
def test_traffic_control(testbed, bypassed):
    def after(command):
        testbed.dut.run(["tc", *command.split()])
        return [finding["message"].split("bypasses ")[1] for finding in bypassed()]

    assert after("qdisc add dev lo root tbf rate 1mbit burst 10k latency 1s") == []
    assert after("qdisc add dev dut0 clsact") == []
    assert after("filter add dev dut0 ingress protocol arp u32 match u32 0 0 flowid 1:1") == []
    filtered = ["tc filter u32 on ingress, which could filter it"]
    assert after("filter add dev dut0 ingress protocol ip u32 match u32 0 0 flowid 1:1") == filtered
    shaped = ["tc qdisc tbf on egress, which could shape it"]
    assert after("qdisc add dev dut0 root tbf rate 1mbit burst 10k latency 1s") == filtered + shaped


def test_without_a_port_any_counts_and_the_gravest_come_first(testbed, bypassed):
    logs = "".join(f"tcp dport {port} log\n" for port in range(1, 31))
    load(testbed, chain(logs + "udp dport 53 drop\ntcp dport 22 drop"))
    findings = bypassed("--json")
    assert findings[0]["rule"] == "tcp dport 22 drop"
    assert len(findings) == 21
    assert findings[-1]["message"].endswith("bypasses 11 more")


def test_a_long_rule_is_quoted_whole_or_marked_as_cut(testbed, bypassed):
    lists = [", ".join(f"198.18.7.{2 * i}" for i in range(count)) for count in (40, 120)]
    rules = [f"ip saddr {{ {addresses} }} drop" for addresses in lists]
    load(testbed, chain("\n".join(rules)))
    assert [finding["rule"] for finding in bypassed()] == [rules[0], rules[1][:1020] + "..."]


def test_a_name_never_becomes_a_command(testbed, bypassed):
    name = "c; add table inet intruder"
    hook = '"type": "filter", "hook": "input", "prio": 0, "policy": "drop"'
    table = '{"table": {"family": "inet", "name": "t"}}'
    odd = f'{{"chain": {{"family": "inet", "table": "t", "name": "{name}", {hook}}}}}'
    load(testbed, f'{{"nftables": [{table}, {odd}]}}', ["nft", "-j", "-f"])
    load(testbed, "add chain inet t c")
    [finding] = bypassed()
    assert name in finding["message"]
    assert testbed.dut.run(["nft", "list", "tables"]).stdout == "table inet t\n"
