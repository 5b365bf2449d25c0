"""`pillion attach --dispatcher` where it cannot work. tests/hw/test_dispatcher.py has the rest."""

import pytest

from attached import SMALL_LISTS, refusal
from pillion_lab.guard import Guard

WITH_BPFFS = ["sh", "-ec", 'mount -t bpf bpf /sys/fs/bpf; exec "$@"', "sh"]


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [((), "set LIBXDP_BPFFS"), (("--owner", "nobody"), "run commands as root")],
    ids=["no bpffs", "an owner"],
)
def test_a_refusal_attaches_nothing(build, testbed, arguments, cure):
    assert cure in refusal(Guard(testbed.dut, build), "attach", "--dispatcher", *arguments)
    assert testbed.dut.xdp_program() is None


def test_a_pipeline_without_a_dispatcher_is_kept(build, testbed):
    guard = Guard(testbed.dut, build).attach("native", *SMALL_LISTS)
    before = testbed.dut.xdp_program()
    assert "attached without a dispatcher" in refusal(guard, "attach", "--dispatcher")
    assert testbed.dut.xdp_program() == before


@pytest.mark.commands("xdp-loader")
def test_pillion_brings_a_dispatcher_where_libxdp_can(build, testbed):
    """Not every kernel has BPF extensions. There libxdp attaches its program alone."""
    dut = testbed.dut
    script = 'xdp-loader load dut0 "$0" && xdp-loader status dut0'
    loaded = dut.run([*WITH_BPFFS, "sh", "-c", script, build / "tests/netns/foreign.bpf.o"])
    dut.run(["ip", "link", "set", "dut0", "xdpdrv", "off"])
    command = Guard(dut, build, WITH_BPFFS).command("attach", "--dispatcher", *SMALL_LISTS)
    result = dut.run(command, check=False)
    if "xdp_dispatcher" in loaded.stdout:
        assert result.returncode == 0, result.stderr
    else:
        assert "use one with freplace" in result.stderr
        assert (result.returncode, dut.xdp_program()) == (1, None)
