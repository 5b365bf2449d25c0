"""The pipeline that stays: `pillion attach` and `detach`."""

from pillion_lab.guard import Guard


def test_it_stays_until_it_is_detached(build, testbed, xdp_mode):
    guard = Guard(testbed.dut, build).attach(xdp_mode)
    first = testbed.dut.xdp_program()
    assert first.mode == xdp_mode
    guard.attach(xdp_mode)
    assert testbed.dut.xdp_program().id != first.id
    guard.run("detach")
    assert testbed.dut.xdp_program() is None
