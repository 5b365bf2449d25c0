"""A frame's bytes are counted, whichever way its length is found."""

import pytest
from scapy.packet import Raw
from xdp_frames import PORT, frame, ip, padded, tcp


@pytest.mark.parametrize("can_subtract_pointers", [0, 1])
def test_all_buffers_count_whatever_ip_says(make_rig, can_subtract_pointers):
    rig = make_rig(can_subtract_pointers=can_subtract_pointers)
    frames = []
    for family, field in ((4, "len"), (6, "plen")):
        segment = tcp(PORT + 1)
        for size in (0, 1, 1440, 1465, 9000):
            frames.append(frame(ip(family), segment, Raw(bytes(size))))
        for stated in (0, 40, 65535):
            head = frame(ip(family, **{field: stated}), segment)
            frames += [padded(head, length) for length in (100, 1518, 1519, 9000)]

    def counted():
        return sum(rig.tally(name)[1] for name in ("xdp_passed_other_port", "xdp_passed_malformed"))

    for each in frames:
        before = counted()
        rig.judge(each)
        assert counted() - before == len(each)
