"""Frames that arrive on a queue where their program has no socket."""

import pytest
from xdp_frames import HOST, PORT, padded, segment
from xdp_rig import ANY_IP, RELAYED, SEATS, STEERED


@pytest.fixture
def ring(rig, make_ring, xdp_socket):
    """Of the program in seat 0, which runs, but has no socket on any queue."""
    rig.clear_sockets()
    rig.set_alive(0, xdp_socket)
    made = make_ring()
    rig.set_ring(0, made)
    return made


def test_frames_of_every_size_are_copied_whole(rig, ring, family):
    lengths = [80, 256, 257, 1536, 1537, 9216, 9217, 65549]
    frames = [padded(segment(HOST[family]), length) for length in lengths]
    assert {rig.judge(frame) for frame in frames} == {RELAYED}
    assert ring.take() == frames


def test_a_full_ring_drops_and_does_not_leave_the_frame_to_linux(rig, ring):
    frame = padded(segment(HOST[4]), 60000)
    verdicts = [rig.judge(frame) for _ in range(16)]
    assert verdicts == [RELAYED] * 15 + ["xdp_dropped_relay_full"]
    assert len(ring.take()) == 15
    assert rig.judge(frame) == RELAYED


@pytest.mark.parametrize("other", range(1, SEATS))
def test_another_programs_socket_gets_nothing(rig, ring, xdp_socket, other):
    rig.add_endpoint(HOST[4], seat=other)
    rig.set_port(PORT + 1, ANY_IP, other)
    rig.set_socket(0, xdp_socket, other)
    assert [rig.judge(segment(HOST[4], port)) for port in (PORT, PORT + 1)] == [RELAYED, STEERED]
    assert ring.take() == [segment(HOST[4])]

    rig.clear_sockets()
    rig.set_socket(0, xdp_socket, other)
    assert rig.judge(segment(HOST[4])) == "xdp_passed_no_socket"
