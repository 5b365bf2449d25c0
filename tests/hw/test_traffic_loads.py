"""traffic/loads.toml, as someone who adds a load may leave it."""

import os
from pathlib import Path

import pytest

from pillion_lab.cli import main
from pillion_lab.errors import LabError
from pillion_lab.traffic import loads
from pillion_lab.traffic.arguments import mtu_for
from pillion_lab.traffic.loads import LOADS, read_loads

SHIPPED = Path(__file__).parents[2] / "traffic" / "loads.toml"


def edited(directory, old, new, encoding="utf-8"):
    (path := directory / "loads.toml").write_text(SHIPPED.read_text().replace(old, new), encoding)
    return path


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_is_read_as_windows_saves_it(tmp_path, encoding):
    assert read_loads(edited(tmp_path, "\n", "\r\n", encoding)) == dict(LOADS)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("format = 1", "format = 2", "must say format = 1"),
        ("[packets.imix]", "[packets.imix", "not TOML"),
        ("[packets.imix]", "[packet.imix]", "did you mean packets"),
        ('"syn"', '"ack"', "packets.syn-flood.protocol must be one of"),
        ("tcp_options", "tcp_option", "did you mean tcp_options"),
        ("[[64, 1]]", "[64]", "udp-flood.mix must be pairs"),
        ("[[64, 1]]", "[[60, 1]]", "udp-flood is wrong: a frame has 64"),
        ("[[64, 1]]", "[[64, 1]]\ntcp_options = true", "only SYNs"),
        ("keep_alive = false", 'keep_alive = "false"', "must be true or false"),
        ("connections = 64", "connections = 0", "connections must be"),
        ("http.http-close", "http.imix", "name of a packet load"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, complaint):
    with pytest.raises(LabError, match=complaint):
        read_loads(edited(tmp_path, old, new))


def test_a_mistake_stops_only_the_commands_that_need_the_file(tmp_path, monkeypatch, capsys):
    (directory := tmp_path / "traffic").mkdir()
    edited(directory, "mix", "mixx")
    monkeypatch.setattr(loads, "checkout", lambda: tmp_path)
    monkeypatch.delitem(vars(LOADS), "_loads", raising=False)
    monkeypatch.setenv("PATH", os.environ["PATH"])  # main() adds to it
    with pytest.raises(SystemExit, match="0"):
        main(["traffic", "send", "--help"])
    for words in ("traffic list", "traffic send udp-flood", "rfc2544"):
        assert main(words.split()) == 1
        assert "did you mean mix" in capsys.readouterr().err


def test_the_link_fits_the_longest_frame_of_a_load(tmp_path):
    jumbo = read_loads(edited(tmp_path, "[1518, 1]", "[9018, 1]"))
    assert [mtu_for([jumbo[name]]) for name in ("imix", "http-close")] == [9000, 1500]
