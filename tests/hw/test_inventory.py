"""Reading an inventory, which connects to nothing."""

import subprocess
from ipaddress import ip_network
from itertools import combinations
from pathlib import Path

import pytest

from pillion_lab.errors import LabError
from pillion_lab.hardware.inventory import read_inventory
from pillion_lab.hardware.ssh import ssh_command

EXAMPLES = Path(__file__).parent / "inventories"
PAPER = (EXAMPLES / "paper.toml").read_text()


def changed(tmp_path, *replacements):
    text = PAPER
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    (tmp_path / "inventory.toml").write_text(text)
    return tmp_path / "inventory.toml"


def test_the_papers_testbed():
    inventory = read_inventory(EXAMPLES / "paper.toml")
    dut = inventory.dut
    assert (dut.driver, dut.numa_node, dut.cores) == ("i40e", 0, tuple(range(8)))
    assert [len(client.cores) for client in inventory.generators] == [16] * 5
    parts = list(map(inventory.spoofed_by, inventory.generators))
    assert all(part.subnet_of(ip_network("198.19.0.0/16")) for part in parts)
    assert not any(a.overlaps(b) for a, b in combinations(parts, 2))


def test_the_testbed_with_trex():
    trex, client = read_inventory(EXAMPLES / "trex.toml").generators
    assert (trex.is_dpdk, trex.interface, trex.tools) == (True, "0000:3b:00.0", ("trex",))
    assert not client.is_dpdk


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "saved.toml").write_text(PAPER, encoding, newline="\r\n")
    assert read_inventory(tmp_path / "saved.toml") == read_inventory(EXAMPLES / "paper.toml")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("version = 1", "version = 2", "version is 2, above 1: upgrade the lab"),
        ("version = 1", "", "version is missing"),
        ("version = 1", "version = true", "version must be a whole number"),
        ("version = 1", "version = ", "is not TOML: Invalid value (at line 4"),
        ('"paper"', '"../paper"', "name must be"),
        ('"paper"', '"Zürich"', "name must be 1 to 64 ASCII letters"),
        ("driver =", "drivr =", "dut.drivr is unknown: did you mean driver?"),
        ("governor =", "Governer =", "dut.tuning.Governer is unknown: did you mean governor?"),
        ("[run]", "[zzz]", "zzz is unknown: use version, name"),
        ("[[generators]]", "[[generator]]", "generator is unknown: did you mean generators?"),
        ('tools = ["ab"]', 'tools = ["wrk"]', "generators[1].tools must be a list in which each"),
        ('tools = ["ab"]', 'tools = ["trex"]', "generators[1].trex_directory is missing"),
        ("queues = 8", 'queues = "8"', "dut.queues must be a whole number from 1 to 1024, not '8'"),
        ("cores = [0, 1,", "cores = [1, 1,", "dut.cores must be a list without repeats"),
        ('"root@server.example"', '"-oProxyCommand=x"', "dut.ssh must be"),
        ('"root@server.example"', '"root@-server"', "dut.ssh must be"),
        ('"root@server.example"', '"server -v"', "dut.ssh must be"),
        ("queues = 8", 'ssh_options = { "-v" = 1 }', "dut.ssh_options must be"),
        ('"enp94s0f0"', '"../*"', "dut.interface must be"),
        ('"198.18.0.1"', '"198.18.0.1/24"', "dut.ipv4 must be an IPv4 address"),
        ('"198.18.0.1"', '"224.0.0.1"', "dut.ipv4 must be a unicast address"),
        ('"198.18.0.12"', '"198.18.0.11"', "two machines have the ipv4 198.18.0.11"),
        ('"client2"', '"dut"', "two machines have the name dut"),
        ("198.19.0.0/16", "198.16.0.0/14", "spoofed must be a list in which each is inside"),
        ('/16"', '/16", "198.19.1.0/24"', "ranges that overlap: 198.19.1.0/24"),
        ("198.19.0.0/16", "fd00:1::/64", "udp-flood, so spoofed needs an IPv4 range"),
        ("zero_copy", 'xdp = "generic"\nzero_copy', "run.zero_copy needs"),
        ("[run]", "[rfc2544]\nvlans = [5]\n[run]", "rfc2544.vlans must be two ids"),
        ("[run]", "[rfc2544]\nvlans = [5, 6]\n[run]", "generator needs trex or pillion-flood"),
        ("[run]", "[rfc2544]\nvlans = [5, 6]\n[run]", "rx-vlan-offload = false"),
        ("[run]", "[rfc2544]\nrest = 61\n[run]", "rfc2544.rest must be from 0 to 60, not 61"),
        ("queues = 8", 'ssh_config = "~no one/config"', "dut.ssh_config must be"),
        ("zero_copy = true", "seconds = nan", "run.seconds must be a number"),
    ],
)
def test_a_mistake_is_refused_by_name(tmp_path, old, new, expected):
    with pytest.raises(LabError) as refusal:
        read_inventory(changed(tmp_path, (old, new)))
    assert expected in str(refusal.value)


def test_a_trex_that_floods_is_not_counted_as_a_client(tmp_path):
    alone = (EXAMPLES / "trex.toml").read_text().rpartition("[[generators]]")[0]
    (tmp_path / "alone.toml").write_text(alone)
    with pytest.raises(LabError, match="udp-flood, so one more generator needs pillion-load"):
        read_inventory(tmp_path / "alone.toml")


def test_a_generator_with_nothing_to_send_is_refused(tmp_path):
    only_floods = ('tools = ["ab"]', 'tools = ["nping"]')
    assert read_inventory(changed(tmp_path, only_floods))
    with pytest.raises(LabError, match="client1 would send nothing"):
        read_inventory(changed(tmp_path, only_floods, (', "udp-flood"', "")))


def test_only_the_first_generator_that_can_search_is_busy_with_it(tmp_path):
    path = changed(
        tmp_path,
        (', "udp-flood"', ""),
        ("[run]", "features.rx-vlan-offload = false\n[rfc2544]\nvlans = [5, 6]\n[run]"),
        ('tools = ["ab"]', 'tools = ["pillion-flood"]'),
        ('tools = ["ab", "nping"]', 'tools = ["pillion-flood"]'),
    )
    with pytest.raises(LabError, match=r"changed:\n  client2 would send nothing[^\n]*$"):
        read_inventory(path)


def test_all_mistakes_are_listed_at_once(tmp_path):
    path = changed(tmp_path, ("numa_node", "numa"), ('"client5"', "5"))
    with pytest.raises(LabError, match=r"dut.numa is unknown.*\n.*generators\[5\].name must be"):
        read_inventory(path)


@pytest.mark.commands("ssh")
def test_options_reach_ssh_but_cannot_make_it_ask(tmp_path):
    options = 'ssh_config = "config"\nssh_options = { Port = 2222, BatchMode = "no" }'
    (tmp_path / "config").write_text("Host server.example\nHostName 198.18.9.1\n")
    login = read_inventory(changed(tmp_path, ("queues = 8", options))).dut.login
    ssh, *arguments = ssh_command(login, 30)
    shown = subprocess.run([ssh, "-G", *arguments], capture_output=True, text=True, check=True)
    expected = {"port 2222", "batchmode yes", "hostname 198.18.9.1", "user root"}
    assert expected <= set(shown.stdout.splitlines())
