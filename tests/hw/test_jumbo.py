"""MTU 9000 on real drivers: frames of that size, or a smaller MSS and a message with both MTUs."""

import socket

import pytest

from deployed import httpd_command, public_site, start_listening
from operating import Operator
from routing import ip
from transfers import assert_small_arrives
from witness import assert_fetches_starts, checked_wire, longest_packet

pytestmark = pytest.mark.guest

IP_AND_TCP_HEADERS = {4: 52, 6: 72}  # with timestamps
WITH_BODY = b"GET /small HTTP/1.1\r\nHost: dut\r\nContent-Length: 50000\r\n\r\n" + bytes(50000)


def assert_both_ways_use(testbed, mtu, family):
    peer = testbed.peer
    with peer.connect(testbed.dut.address(family), 80, 30) as made, checked_wire(peer) as segments:
        assert_fetches_starts(made, public_site(testbed) / "medium", [100_001])
        made.sendall(WITH_BODY)
        assert_small_arrives(made)
        mss = made.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)
    assert longest_packet(segments) == mss + IP_AND_TCP_HEADERS[family] == mtu


def largest_native_mtu(platform):
    """None where the driver takes long frames in several buffers."""
    if platform.nic == "igb":
        return 3046
    return 3494 if platform.kernel == "6.1" else None


@pytest.mark.ci(kernels=("newest",), nics=("virtio",))
@pytest.mark.link(mtu=9000)
def test_mtu_9000_is_used_or_its_limit_is_named(build, platform, testbed):
    dut, native_limit = testbed.dut, largest_native_mtu(platform)
    mtu = 3826 if platform.kernel == "6.1" else 9000
    server = start_listening(dut, httpd_command(build, testbed))
    for family in (4, 6):
        assert_both_ways_use(testbed, mtu, family)

    operator = Operator(build, dut)
    program, totals = operator.program(), operator.totals()
    sending = program["offloads"]["multi_buffer_send"]
    assert program["xdp_mode"] == ("generic" if native_limit else "native")
    assert sending["mtu"] == mtu
    assert sending["active"] == (totals["multi_buffer_frames_sent"] > 0) == (mtu == 9000)
    assert totals["current_frames_out"] == 0
    if mtu < 9000:
        assert "needs Linux 6.6" in sending["why_not"]
        assert f"is 9000, but the largest that Pillion can use is {mtu}" in server.stderr
    assert server.stop() == 0

    if native_limit:
        native = httpd_command(build, testbed, "--xdp", "native")
        refusal = dut.run(native, check=False)
        assert refusal.returncode == 1
        assert f"lower the MTU from 9000 to {native_limit}" in refusal.stderr
        ip(dut, f"link set dut0 mtu {native_limit}")
        start_listening(dut, native)
        assert_both_ways_use(testbed, native_limit, 4)
