"""Files that cannot be a stage: each is refused with its cause, and the running stage stays."""

import os
import re
import struct

import pytest

import veth_only
from pillion_lab.bpf import Action
from pillion_lab.testbed import LinkOptions
from pillion_lab.veth import veth_testbed
from staging import DROP, PRELUDE, Staging, compile_stage, marked_syn

pytestmark = pytest.mark.commands("clang")

EMPTY = "PILLION_STAGE(frame, packet) { return PILLION_STAGE_NEXT; }"
STACK_FOR_A_STAGE = 192
STACK_IN_LINUX_6_1 = 512
FRAME_UNIT = 32


def array(name, more=""):
    fields = "__uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, __u32);"
    return f'struct {{ {fields} __uint(max_entries, 1); {more} }} {name} SEC(".maps");\n'


def using_stack(size):
    return f"""PILLION_STAGE(frame, packet) {{
        char copy[{size}] __attribute__((aligned(8))) = {{0}};
        return bpf_xdp_load_bytes(frame, 0, copy, sizeof(copy)) ? PILLION_STAGE_TX : copy[9];
    }}"""


def nesting(calls, linkage="static"):
    """Each of these functions takes the least stack that one can."""
    chain = f"{linkage} __noinline int f0(struct xdp_md *x) {{ return x->rx_queue_index; }}\n"
    for i in range(1, calls):
        chain += f"{linkage} __noinline int f{i}(struct xdp_md *x) {{ return f{i - 1}(x) + 1; }}\n"
    return f"{PRELUDE}{chain}PILLION_STAGE(frame, packet) {{ return f{calls - 1}(frame); }}"


CALLBACK = """
    static long first(__u32 index, void *unused) { return 0; }
    static long each(__u32 index, void *unused)
        { char all[168]; return bpf_probe_read_kernel(all, sizeof(all), 0) != 0; }
    PILLION_STAGE(frame, packet) { return bpf_loop(2, first, 0, 0) + bpf_loop(2, each, 0, 0); }"""
RECURSION = """
    __noinline int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) ^ fibonacci(n - 2) * 3; }
    PILLION_STAGE(frame, packet) { return fibonacci(packet->length); }"""
ONLY_AN_ADDRESS = """PILLION_STAGE(frame, packet)
    { char copy[200]; return bpf_xdp_load_bytes(frame, 0, copy, sizeof(copy)); }"""
TOO_MUCH_STACK = f"bytes of stack, and may have {STACK_FOR_A_STAGE}"

SOURCES = {
    "large frame": (PRELUDE + using_stack(STACK_FOR_A_STAGE + 8), f"224 {TOO_MUCH_STACK}"),
    "large buffer": (PRELUDE + ONLY_AN_ADDRESS, TOO_MUCH_STACK),
    "large callback": (PRELUDE + CALLBACK, TOO_MUCH_STACK),
    "deep static calls": (nesting(6), TOO_MUCH_STACK),
    "deep global calls": (nesting(6, ""), TOO_MUCH_STACK),
    "recursion": (PRELUDE + RECURSION, TOO_MUCH_STACK),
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
    "reading the licence": (
        PRELUDE + "PILLION_STAGE(frame, packet) { return licence[0]; }",
        'uses what is in SEC("license")',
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


def sections_of(whole):
    """Where each section's header is, and where its contents are."""
    table, count, names = struct.unpack_from("40xQ12x2H", whole)
    headers = {at: struct.unpack_from("I20xQ", whole, at) for at in range(table, len(whole), 64)}
    assert len(headers) == count
    strings = whole[headers[table + 64 * names][1] :]
    return {
        strings[name : strings.index(0, name)].decode(): (at, contents)
        for at, (name, contents) in headers.items()
    }


def test_numbers_that_lead_nowhere(running, tmp_path):
    """libbpf's linker would follow them, and crash whoever loads the stage."""
    whole = running.probe.read_bytes()
    sections = sections_of(whole)
    types, extension = sections[".BTF"][1], sections[".BTF.ext"][1]
    functions, lines = (extension + 32 + n for n in struct.unpack_from("8xI4xI", whole, extension))
    far = 0x7000_0000
    damages = {
        "relocation's place": (sections[".rel.text"][1], far),
        "relocation's symbol": (sections[".rel.debug_frame"][1] + 12, far),
        "piece of a relocation": (sections[".rel.debug_frame"][0] + 32, 17),
        "section's kind": (sections[".rodata.str1.1"][0] + 4, 0),
        "first pointer's target": (types + 24 + 8, far),
        "pointer to itself": (types + 24 + 8, 1),
        "function's type": (functions + 16, far),
        "line's text": (lines + 20, far),
    }
    for what, (at, word) in damages.items():
        (tmp_path / "mine.o").write_bytes(whole[:at] + struct.pack("I", word) + whole[at + 4 :])
        assert "is damaged" in refusal(running, tmp_path / "mine.o"), what


def test_files_that_are_no_object(running, tmp_path):
    whole = running.probe.read_bytes()
    for name, content, cause in [
        ("empty", b"", "is no BPF object"),
        ("source\x1b.c", PRELUDE.encode(), "'source?.c' is no BPF object"),
        ("cut", whole[:-1], "is damaged or cut short"),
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


def frame_of(code):
    offsets = re.findall(r"(?:r10 |= r10\n.* \+= )-(\d+)", code)
    return -(-max(map(int, offsets)) // FRAME_UNIT) * FRAME_UNIT


@pytest.mark.commands("clang", "bpftool")
@veth_only.opens_bpf_objects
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

    # This kernel may allow more than the oldest, so count as that would.
    dump = ["bpftool", "prog", "dump", "xlated", "id", staging.host.xdp_program().id]
    _, *parts = re.split(r"^\w[^(\n]* (\w+)\(.*\):$", staging.host.run(dump).stdout, flags=re.M)
    code = dict(zip(parts[::2], parts[1::2], strict=True))
    frames = [frame_of(code[name]) for name in ("pillion", "ask_user_stage", "pillion_stage_v1")]
    assert frames[-1] == STACK_FOR_A_STAGE
    assert sum(frames) <= STACK_IN_LINUX_6_1

    staging.run("stage load", compile_stage(tmp_path / "deep.o", nesting(5)))
