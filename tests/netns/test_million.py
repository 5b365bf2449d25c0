"""One worker with the default options holds a million idle connections."""

import pytest

import veth_only
from operating import Operator
from pillion_lab.programs import find_program
from usage import resident_bytes

MILLION = 1_000_000


@pytest.mark.slow
@pytest.mark.unsanitized("their shadow memory counts as resident")
@veth_only.reads_processes
def test_a_million_idle_connections_take_512_bytes_each(build, testbed, crowd):
    # The echo example keeps nothing for a connection, so all growth is the stack's.
    dut = testbed.dut
    echo = dut.start([find_program("examples/echo", build), dut.interface.name, 7, "native"])
    echo.wait_for_line("listening")
    url = dut.url(port=7)
    before = resident_bytes(echo)

    assert crowd.run("open", url, MILLION) == (MILLION, 0)
    each = (resident_bytes(echo) - before) / MILLION
    print(f"{each:.1f} resident bytes a connection")
    assert each <= 512

    assert crowd.run("ask", url, 10_000, step=100) == (10_000, 0)
    assert crowd.run("ask", url, 10, first=MILLION) == (0, 10)
    listing = Operator(build, dut).command("conns", "--state", "established", "--brief")
    assert dut.run(["sh", "-c", '"$@" | grep -c ESTAB', "sh", *listing]).stdout == f"{MILLION}\n"
    assert "worker 0" not in echo.stderr
