"""What `pillion status` says of checksums on each kernel and NIC is what the wire shows."""

import pytest

from deployed import public_site
from operating import Operator
from witness import assert_fetches_starts, checked_wire

pytestmark = [pytest.mark.guest, pytest.mark.parametrize("xdp_mode", ["native"])]


def expected_obstacle(platform, wanted):
    if platform.kernel == "6.1":
        return "TX metadata needs Linux 6.11"
    if wanted == "auto":
        return "the driver takes no checksum requests"
    return "may ignore TX metadata on virtio_net" if platform.nic == "virtio" else None


@pytest.mark.ci(kernels=("newest",), nics=("igb",), wanted="kernel")
@pytest.mark.parametrize("wanted", ["auto", "kernel"])
def test_status_agrees_with_the_wire(request, build, platform, testbed, start_httpd, wanted):
    file, obstacle = public_site(testbed) / "medium", expected_obstacle(platform, wanted)
    if not obstacle:
        request.applymarker(pytest.mark.copy_mode("the kernel sums only what it copies"))
    server = start_httpd(file.parent, "--checksum-offload", wanted)
    with checked_wire(testbed.peer):
        for family in (4, 6):
            with testbed.peer.connect(testbed.dut.address(family), 80, 30) as connection:
                assert_fetches_starts(connection, file, [1, 2, 3, 4, 50_001])

    checksum = Operator(build, testbed.dut).program()["offloads"]["checksum"]
    offloaded = server.counters()["checksums_offloaded"]
    if obstacle:
        assert (checksum["active"], checksum["by"], offloaded) == (False, "pillion", 0)
        assert obstacle in checksum["why_not"]
        assert f"checksum offload off: {checksum['why_not']}" in server.process.stderr
    else:
        assert checksum == {"active": True, "by": "kernel", "why_not": None}
        assert offloaded > 60
