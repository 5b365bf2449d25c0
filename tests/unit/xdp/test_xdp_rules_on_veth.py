"""The same frames on veth. A packet socket also sees those that Linux would go on to refuse."""

import socket
import time

import pytest
from rule_frames import HIDING, MATCHES, SAMPLES, disguised
from rule_rig import replace_rules
from xdp_frames import PEER, tcp, udp

from pillion_lab.guard import Guard

pytestmark = pytest.mark.link(mtu=9000)

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
SENDER = bytes.fromhex("02aa0000")
ELSEWHERE = bytes.fromhex("02bb00000000")  # so that Linux answers nothing
NOT_IP = bytes(12) + b"\x88\xb5" + bytes(46)


@pytest.fixture
def survivors(testbed):
    """Sends named frames, and gives the names of those that get past XDP."""
    dut, peer = testbed.dut, testbed.peer
    kind = socket.AF_PACKET, socket.SOCK_RAW
    with peer.socket(*kind) as wire, dut.socket(*kind) as tap:
        wire.bind((peer.interface.name, 0))
        tap.bind((dut.interface.name, ETH_P_ALL))
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 22)

        def send(frames):
            for number, frame in enumerate([*frames.values(), NOT_IP]):
                wire.send(ELSEWHERE + SENDER + number.to_bytes(2) + frame[12:])
            numbers = set()
            while len(frames) not in numbers:
                if (arrived := tap.recv(12))[6:10] == SENDER:
                    numbers.add(int.from_bytes(arrived[10:]))
            return {name for number, name in enumerate(frames) if number in numbers}

        yield send


def test_each_kind_of_rule_and_no_way_round(build, testbed, xdp_mode, survivors):
    guard = Guard(testbed.dut, build).attach(xdp_mode)
    unwanted, wanted = disguised(tcp(23)) | HIDING, disguised(tcp(22))
    assert survivors(unwanted) == set(unwanted)

    for match, names in MATCHES.items():
        replace_rules(guard, f"drop {match}")
        assert survivors(SAMPLES) == set(SAMPLES) - set(names.split()), match
    for rules in ["drop --dport 23 --tcp-set syn"], ["pass --dport 22 --tcp-set syn", "drop"]:
        replace_rules(guard, "drop --dry-run", *rules)
        assert survivors(unwanted) == set()
        assert survivors(wanted) == set(wanted)

    replace_rules(guard, "limit --dport 23 --rate 1 --burst 5")
    start = time.monotonic()
    assert 5 <= len(survivors(unwanted)) <= 5 + time.monotonic() - start

    replace_rules(guard)
    guard.run("block add", "--force", *PEER.values())
    assert survivors(unwanted) == set()


def test_no_way_round_drop_udp(open_shell, xdp_mode, survivors):
    open_shell(xdp_mode, "drop-udp")
    hiding = {name: HIDING[name] for name in ("nine-tags", "nine-headers", "split-chain")}
    assert survivors(disguised(udp()) | hiding) == set()
    assert survivors(segments := disguised(tcp(22))) == set(segments)
