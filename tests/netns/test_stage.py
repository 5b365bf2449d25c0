"""`pillion stage`: what a stage is told, what its verdicts do, and what it outlasts."""

import ipaddress
import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment
from scapy.layers.l2 import ARP, Dot1Q, Ether

import veth_only
from pillion_lab.bpf import Action
from pillion_lab.flood import let_xdp_tx_arrive
from pillion_lab.waiting import wait_until
from routing import wire
from staging import (
    DROP,
    MARKED_PORT,
    NEXT,
    PASS,
    PRELUDE,
    REDIRECT,
    TX,
    Staging,
    compile_stage,
    marked_syn,
    on_first_entry,
)
from test_sharing import under_load

native_only = pytest.mark.parametrize("xdp_mode", ["native"])
PORTS, TAGGED, FIRST_FRAGMENT, LATER_FRAGMENT = 1, 2, 4, 8
UNKNOWN = 256


@pytest.fixture
def staging(build, testbed):
    return Staging(testbed.dut, build)


@pytest.fixture
def probed(staging):
    staging.attach()
    staging.run("stage load", staging.probe)
    return staging


@veth_only.opens_bpf_objects
def test_each_verdict_has_its_action_and_counter(probed):
    verdicts = {DROP: Action.DROP, PASS: Action.PASS, TX: Action.TX, REDIRECT: Action.REDIRECT}
    invalid = dict.fromkeys([0, 5, 255, 257, -1], Action.DROP)
    for verdict, action in (verdicts | invalid | {NEXT: Action.PASS}).items():
        probed.order(verdict)
        assert probed.test_run(marked_syn()).action == action, verdict
    assert probed.counted() == {
        "xdp_dropped_stage": 1,
        "xdp_passed_stage": 1,
        "xdp_sent_stage": 1,
        "xdp_redirected_stage": 1,
        "xdp_dropped_stage_invalid": len(invalid),
    }


@veth_only.opens_bpf_objects
def test_it_is_told_the_headers(probed, testbed):
    # Without ports, the peer's own frames would look like the test's.
    testbed.peer.run(["ip", "link", "set", testbed.peer.interface.name, "down"])
    v4, v6 = {"src": "198.18.0.2", "dst": "198.18.0.1"}, {"src": "fd00::2", "dst": "fd00::1"}
    tcp, udp = TCP(sport=MARKED_PORT, dport=80, flags="FPAC"), UDP(sport=MARKED_PORT, dport=53)
    options = IP(**v4, options=[IPOption_NOP()] * 4)
    cases = [  # flags, destination port, both offsets, protocol, version, TCP's flags
        (IP(**v4) / tcp, (PORTS, 80, 14, 34, 6, 4, 0x99)),
        (IP(**v4) / tcp / bytes(9000), (PORTS, 80, 14, 34, 6, 4, 0x99)),
        (IPv6(**v6) / udp / bytes(range(9)), (PORTS, 53, 14, 54, 17, 6, 0)),
        (options / tcp, (PORTS, 80, 14, 38, 6, 4, 0x99)),
        (IPv6(**v6) / IPv6ExtHdrDestOpt() / tcp, (PORTS, 80, 14, 62, 6, 6, 0x99)),
        (Dot1Q() / IP(**v4) / tcp, (PORTS | TAGGED, 80, 18, 38, 6, 4, 0x99)),
        (IP(**v4, flags="MF") / tcp, (PORTS | FIRST_FRAGMENT, 80, 14, 34, 6, 4, 0x99)),
        (IP(**v4, frag=9) / tcp, (LATER_FRAGMENT, 0, 14, 0, 6, 4, 0)),
        (
            Dot1Q() / IPv6(**v6) / IPv6ExtHdrFragment(offset=9) / udp,
            (TAGGED | LATER_FRAGMENT, 0, 18, 0, 17, 6, 0),
        ),
        (IP(**v4) / ICMP(type=3) / IP(src=v4["dst"], dst=v4["src"]) / tcp, (0, 0, 14, 0, 1, 4, 0)),
        (ARP(pdst=v4["dst"], psrc=v4["src"]), (0, 0, 0, 0, UNKNOWN, 0, 0)),
    ]
    addresses = {
        0: bytes(32),
        4: b"".join(ipaddress.ip_address(f"::ffff:{a}").packed for a in v4.values()),
        6: b"".join(ipaddress.ip_address(a).packed for a in v6.values()),
    }
    for packet, (flags, *rest) in cases:
        frame = bytes(Ether(src="02:00:00:00:00:02", dst="02:00:00:00:00:01") / packet)
        source_port = MARKED_PORT if flags & PORTS else 0
        probed.order(DROP, source_port=source_port)
        assert probed.test_run(frame).action == Action.DROP, packet
        told = struct.unpack("32sIIHHHHHBB", probed.read("seen"))
        assert told == (addresses[rest[-2]], len(frame), flags, source_port, *rest), packet


@native_only
@veth_only.opens_bpf_objects
def test_steering_sees_what_the_stage_has_changed(staging, httpd):
    staging.run("stage load", staging.probe)
    staging.order(NEXT, new_port=80)
    assert staging.test_run(marked_syn(81)).action == Action.REDIRECT
    staging.order(NEXT, new_port=81)
    assert staging.test_run(marked_syn(80)).action == Action.PASS
    staging.order(PASS)
    assert staging.test_run(marked_syn(80)).action == Action.PASS


@veth_only.opens_bpf_objects
def test_each_verdict_on_the_wire(staging, testbed, xdp_mode):
    let_xdp_tx_arrive(testbed)
    staging.attach(xdp_mode).run("stage load", staging.probe)
    dut, peer = testbed.dut, testbed.peer
    [link] = json.loads(dut.run(["ip", "-json", "link", "show", dut.interface.name]).stdout)

    with dut.socket(socket.AF_INET, socket.SOCK_DGRAM) as linux, wire(peer) as tap:
        linux.bind(("", 53))

        def send(text):
            packet = IP(src=peer.address(), dst=dut.address())
            head = Ether(src=peer.interface.mac, dst=dut.interface.mac)
            frame = bytes(head / packet / UDP(sport=MARKED_PORT, dport=53) / text)
            tap.send(frame)
            return frame

        staging.order(DROP)
        send(b"dropped")
        wait_until(lambda: staging.counted() == {"xdp_dropped_stage": 1}, "the drop")
        for verdict, ifindex in (TX, 0), (NEXT, link["ifindex"]):
            staging.order(verdict, ifindex=ifindex)
            frame = send(b"back by %d" % verdict)
            while tap.recv(2048) != frame:
                pass
        for verdict in PASS, NEXT:
            staging.order(verdict)
            send(b"on by %d" % verdict)
            assert linux.recv(64) == b"on by %d" % verdict
    names = "xdp_dropped_stage", "xdp_sent_stage", "xdp_redirected_stage", "xdp_passed_stage"
    assert staging.counted() == dict.fromkeys(names, 1)


def assert_has_run(probed, times):
    """The probe's map, variables and constant have the names of the pipeline's own."""
    assert probed.test_run(marked_syn()).action == Action.DROP
    assert probed.number("counters") == 7 * times
    assert (probed.number(".bss"), probed.number(".data")) == (times, 1000 + times)
    assert probed.counted() == {"xdp_dropped_stage": times}


@veth_only.opens_bpf_objects
def test_it_outlasts_every_swap_with_its_maps_and_variables(probed):
    probed.order(DROP)
    assert_has_run(probed, 1)
    maps = probed.map_ids()
    assert len(set(maps.values())) == len(maps)
    swaps = [
        ("attach",),
        ("rule add", "drop", "--proto", "udp"),
        ("scrub add", 10, 20),
        ("stage load", probed.probe),
    ]
    for times, swap in enumerate(swaps, 2):
        before = probed.host.xdp_program().id
        probed.run(*swap)
        assert probed.host.xdp_program().id != before
        assert probed.map_ids() == maps
        assert_has_run(probed, times)


@veth_only.opens_bpf_objects
def test_the_guard_comes_first(probed):
    probed.order(TX)
    probed.run("rule add", "drop", "--proto", "tcp", "--dport", 80)
    assert probed.test_run(marked_syn(80)).action == Action.DROP
    assert probed.test_run(marked_syn(81)).action == Action.TX


@veth_only.opens_bpf_objects
def test_a_changed_stage_keeps_maps_of_the_same_name_and_shape(probed):
    probed.order(DROP)
    assert_has_run(probed, 1)
    before = probed.map_ids()
    probed.run("stage load", probed.changed_probe)
    kept = {name for name, _ in probed.map_ids().items() & before.items()}
    assert kept == {"orders", "seen", "counters", "notes_with_a_long_name_too"}
    assert probed.maps()["notes_with_a_long_name"]["max_entries"] == 5
    assert (probed.number("counters"), probed.number(".data")) == (7, 1000)


@veth_only.opens_bpf_objects
def test_unloading_ends_it_and_forgets_its_maps(probed):
    probed.order(DROP)
    assert "probe.bpf.o" in probed.run("stage show").stdout
    for _ in range(2):
        probed.run("stage unload")
        assert probed.run("stage show").stdout == "no stage\n"
    assert probed.test_run(marked_syn()).action == Action.PASS
    probed.run("stage load", probed.probe)
    assert not any(probed.read("orders"))


@veth_only.opens_bpf_objects
def test_the_kept_file_cannot_be_edited(probed):
    listing = ["bpftool", "--json", "prog", "show", "id", probed.host.xdp_program().id]
    ids = json.loads(probed.host.run(listing).stdout)["map_ids"]
    script = 'for id; do bpftool --json map show id "$id"; echo; done'
    lines = probed.host.run(["sh", "-ec", script, "sh", *ids]).stdout.split()
    maps = {row["name"]: row for row in map(json.loads, lines)}
    for row in maps["stage_about"], maps["stage_object"]:
        assert not on_first_entry(row["id"], "bpf_map_update_elem", bytes(row["bytes_value"]))


@veth_only.opens_bpf_objects
def test_commands_at_once_all_succeed(probed):
    commands = [("stage load", probed.changed_probe), ("attach",), ("rule add", "drop")]
    with ThreadPoolExecutor(len(commands)) as threads:
        list(threads.map(lambda command: probed.run(*command), commands))
    assert probed.show()["name"] == "changed_probe.bpf.o"
    assert probed.test_run(marked_syn()).action == Action.DROP


def test_a_running_server_loses_no_connection(staging, testbed, httpd):
    steps = [
        ("stage load", staging.probe),
        ("stage load", staging.changed_probe),
        ("stage unload",),
    ]
    with under_load(testbed, httpd) as await_progress:
        for step in steps:
            staging.run(*step)
            await_progress()


@pytest.mark.commands("clang", "bpftool")
@veth_only.opens_bpf_objects
def test_a_stage_of_two_files_with_the_usual_kinds_of_map(staging, tmp_path):
    main = """
        #define MAP(kind, entries) __uint(type, BPF_MAP_TYPE_##kind); __uint(max_entries, entries);
        #define WORDS __type(key, __u32); __type(value, __u32);
        struct guarded { struct bpf_spin_lock lock; __u32 count; };
        struct { MAP(ARRAY, 1) __type(key, __u32); __type(value, struct guarded); } a SEC(".maps");
        struct { MAP(RINGBUF, 1 << 16) } ring SEC(".maps");
        struct { MAP(DEVMAP, 4) WORDS } devices SEC(".maps");
        struct { MAP(PERF_EVENT_ARRAY, 0) WORDS } events SEC(".maps");
        struct inner { MAP(ARRAY, 1) WORDS } inner SEC(".maps");
        struct { MAP(ARRAY_OF_MAPS, 1) __type(key, __u32); __array(values, struct inner); }
            outer SEC(".maps") = {.values = {&inner}};
        int strip(struct xdp_md *frame);
        static long count(__u32 index, __u32 *sum) { *sum += index; return 0; }
        PILLION_STAGE(frame, packet)
        {
            __u32 key = 0, sum = 0;
            struct guarded *guarded = bpf_map_lookup_elem(&a, &key);
            if (!guarded || !bpf_map_lookup_elem(&outer, &key))
                return PILLION_STAGE_DROP;
            bpf_loop(4, count, &sum, 0);
            bpf_spin_lock(&guarded->lock);
            guarded->count += sum;
            bpf_spin_unlock(&guarded->lock);
            bpf_ringbuf_output(&ring, &sum, sizeof(sum), 0);
            return strip(frame) ? PILLION_STAGE_DROP : bpf_redirect_map(&devices, 0, XDP_TX);
        }"""
    other = "int strip(struct xdp_md *frame) { return bpf_xdp_adjust_head(frame, BYTES); }"
    first = compile_stage(tmp_path / "main.o", PRELUDE + main)
    staging.attach()
    ids = []
    for count in 2, 4:
        second = compile_stage(tmp_path / "other.o", PRELUDE + other, f"-DBYTES={count}")
        staging.host.run(["bpftool", "gen", "object", tmp_path / "both.o", first, second])
        staging.run("stage load", tmp_path / "both.o")
        result = staging.test_run(marked_syn())
        assert (result.action, result.frame) == (Action.TX, marked_syn()[count:])
        ids.append(staging.map_ids())
    assert ids[0] == ids[1]


@pytest.mark.commands("clang", "bpftool")
@veth_only.opens_bpf_objects
def test_a_stage_in_the_style_of_vmlinux_h(staging, tmp_path):
    """Its idea of a kernel's struct is wrong, so it works only if that is relocated."""
    (tmp_path / "vmlinux.h").write_text("""
        #define __VMLINUX_H__
        #include <linux/types.h>
        enum xdp_action { XDP_ABORTED, XDP_DROP, XDP_PASS, XDP_TX, XDP_REDIRECT };
        #pragma clang attribute push (__attribute__((preserve_access_index)), apply_to = record)
        struct xdp_md { __u32 data, data_end; };
        struct iphdr { __u8 ttl; };
        #pragma clang attribute pop""")
    source = f"""#include "vmlinux.h"{PRELUDE}
        extern unsigned LINUX_KERNEL_VERSION __kconfig;
        PILLION_STAGE(frame, packet)
        {{
            struct iphdr *ip = (void *)(long)frame->data + 14;
            if ((void *)ip + 20 > (void *)(long)frame->data_end || !LINUX_KERNEL_VERSION)
                return PILLION_STAGE_NEXT;
            return ip->ttl == 64 ? PILLION_STAGE_TX : PILLION_STAGE_NEXT;
        }}"""
    staging.attach().run("stage load", compile_stage(tmp_path / "mine.o", source))
    assert staging.test_run(marked_syn()).action == Action.TX
    staging.run("attach")
    assert staging.test_run(marked_syn()).action == Action.TX
