"""Files that cannot be a stage: each is refused with its cause, and the running stage stays."""

import os
import struct

import pytest

from pillion_lab.bpf import Action
from pillion_lab.testbed import LinkOptions
from pillion_lab.veth import veth_testbed
from staging import DROP, PRELUDE, Staging, compile_stage, marked_syn

pytestmark = pytest.mark.commands("clang")

EMPTY = "PILLION_STAGE(frame, packet) { return PILLION_STAGE_NEXT; }"
STACK_FOR_A_STAGE = 192
SHT_REL = 9


def array(name, more=""):
    fields = "__uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, __u32);"
    return f'struct {{ {fields} __uint(max_entries, 1); {more} }} {name} SEC(".maps");\n'


def using_stack(size):
    return f"""PILLION_STAGE(frame, packet) {{
        char copy[{size}] __attribute__((aligned(8))) = {{0}};
        return bpf_xdp_load_bytes(frame, 0, copy, sizeof(copy)) ? PILLION_STAGE_TX : copy[9];
    }}"""


SOURCES = {
    "no function": (PRELUDE + "int other(void) { return 1; }", "has no stage function"),
    "plain xdp": (
        PRELUDE + 'SEC("xdp") int filter(struct xdp_md *frame) { return XDP_DROP; }',
        "has 'filter' in SEC(\"xdp\")",
    ),
    "no licence": ("#include <pillion_stage.h>\n" + EMPTY, "states no licence"),
    "closed licence": (PRELUDE.replace('"GPL"', '"GPL not"') + EMPTY, "states no licence"),
    "newer header": (PRELUDE + "int pillion_stage_v99(void) { return 1; }", "version 99"),
    "wrong signature": (
        PRELUDE.replace("pillion_stage.h", "linux/bpf.h")
        + "int pillion_stage_v1(void) { return 1; }",
        "pillion_stage_v1",
    ),
    "pipeline's constant": (
        PRELUDE + "extern int stages; PILLION_STAGE(frame, packet) { return stages; }",
        "uses 'stages' and does not define it",
    ),
    "many maps": (PRELUDE + "".join(array(f"m{i}") for i in range(17)) + EMPTY, "more than 16"),
    "long name": (PRELUDE + array("m" * 64) + EMPTY, "over 63 characters"),
    "pinned map": (PRELUDE + array("kept", "__uint(pinning, 1);") + EMPTY, "pin the map 'kept'"),
    "legacy map": (PRELUDE + 'int old[5] SEC("maps");' + EMPTY, "has 'old' in SEC(\"maps\")"),
    "impossible map": (
        PRELUDE + array("impossible", "__uint(map_flags, BPF_F_NO_PREALLOC);") + EMPTY,
        "impossible",
    ),
    "many variables": (PRELUDE + "char all[9 << 20];" + EMPTY, "over 8 MiB of variables"),
}


@pytest.fixture(scope="module")
def running(build, privileged):
    with veth_testbed(LinkOptions()) as testbed:
        staging = Staging(testbed.dut, build).attach()
        staging.run("stage load", staging.probe)
        staging.order(DROP)
        yield staging


def refusal(running, path):
    before = running.host.xdp_program().id
    result = running.run("stage load", path, status=1)
    assert running.host.xdp_program().id == before
    assert running.test_run(marked_syn()).action == Action.DROP
    return result.stderr


@pytest.mark.parametrize("case", SOURCES)
def test_an_object_that_is_no_stage(running, tmp_path, case):
    source, cause = SOURCES[case]
    [line] = refusal(running, compile_stage(tmp_path / "mine.o", source)).splitlines()[-1:]
    assert "'mine.o'" in line
    assert cause in line


def test_an_object_without_btf(running, tmp_path):
    path = compile_stage(tmp_path / "mine.o", PRELUDE + EMPTY, "-g0")
    assert "has no BTF; compile it with -g" in refusal(running, path)


def with_a_far_relocation(whole):
    [table], [count] = struct.unpack_from("Q", whole, 40), struct.unpack_from("H", whole, 60)
    sections = [struct.unpack_from("4xI16xQ", whole, table + 64 * i) for i in range(count)]
    first = next(offset for kind, offset in sections if kind == SHT_REL)
    return whole[:first] + struct.pack("Q", 1 << 40) + whole[first + 8 :]


def test_files_that_are_no_object(running, tmp_path):
    whole = running.probe.read_bytes()
    for name, content, cause in [
        ("empty", b"", "is no BPF object"),
        ("source\x1b.c", PRELUDE.encode(), "'source?.c' is no BPF object"),
        ("cut", whole[:-1], "is damaged or cut short"),
        ("far", with_a_far_relocation(whole), "is damaged or cut short"),
        ("huge", whole.ljust((8 << 20) + 1, b"\0"), "is larger than 8 MiB"),
    ]:
        (tmp_path / name).write_bytes(content)
        assert cause in refusal(running, tmp_path / name)
    assert "is no BPF object" in refusal(running, "/bin/sh")
    assert "No such file" in refusal(running, tmp_path / "absent")
    assert "Is a directory" in refusal(running, tmp_path)
    running.run("stage load", status=2)


def test_the_verifier_is_quoted_with_the_source_line(running, tmp_path):
    source = f"""{PRELUDE}{array("my_own_table")}
        PILLION_STAGE(frame, packet)
        {{
            const __u32 key = packet->source_port;
            __u32 *unchecked = bpf_map_lookup_elem(&my_own_table, &key);
            return *unchecked;
        }}"""
    *log, last = refusal(running, compile_stage(tmp_path / "mine.o", source)).splitlines()
    assert "verifier refused the stage 'mine.o' (R0 invalid mem access 'map_value_or_null')" in last
    assert any("; return *unchecked;" in line for line in log)
    assert not any("stage_" in line.replace("pillion_stage", "") for line in log)
    assert len(log) <= 25


def test_the_stated_limits_fit_beside_every_other_stage(build, testbed, tmp_path):
    staging = Staging(testbed.dut, build).attach()
    maps = "".join(array(f"m{i}") for i in range(16))
    path = compile_stage(tmp_path / "mine.o", PRELUDE + maps + using_stack(STACK_FOR_A_STAGE))
    path.write_bytes(path.read_bytes().ljust(8 << 20, b"\0"))
    staging.run("stage load", path)
    staging.run("rule add", "limit", "--proto", "udp", "--rate", 10)
    staging.run("block add", "198.19.0.0/16")
    staging.run("scrub add", 10, 20)
    staging.run("spread", "--cpus", min(os.sched_getaffinity(0)))
    assert staging.test_run(marked_syn()).action == Action.TX
