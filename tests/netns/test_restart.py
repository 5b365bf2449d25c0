"""However the server ends, the interface is Linux's again and the server can come straight back."""

import signal

import pytest

from pillion_lab.programs import find_program
from transfers import REQUEST, assert_serves

# Between two servers, segments reach the kernel, which resets them.
pytestmark = pytest.mark.kernel_tcp(connections=0)

ENDINGS = {"SIGTERM": lambda httpd: httpd.stop(), "SIGKILL": lambda httpd: httpd.process.kill()}


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_xdp_program_is_left(testbed, httpd, ending):
    with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
        assert_serves(connection)
        assert testbed.dut.xdp_program() is not None
        ENDINGS[ending](httpd)
    assert testbed.dut.xdp_program() is None
    with pytest.raises(ConnectionRefusedError):
        testbed.peer.connect(testbed.dut.address(), httpd.port)


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_immediate_restart_works(testbed, start_httpd, site, ending):
    for _ in range(3):
        httpd = start_httpd(site)
        with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
            assert_serves(connection)
            ENDINGS[ending](httpd)


@pytest.mark.slow
def test_a_restart_waits_for_its_predecessors_locked_memory(build, testbed, site, xdp_mode):
    command = ["prlimit", "--memlock=8388608", "setpriv", "--bounding-set=-ipc_lock"]
    command += [find_program("pillion-httpd", build), "--dev", testbed.dut.interface.name]
    command += ["--root", site, "--xdp", xdp_mode]
    server = testbed.dut.start(command)
    for _ in range(8):
        server.wait_for_line("listening on")
        server.send_signal(signal.SIGKILL)
        previous, server = server, testbed.dut.start(command)
        assert previous.wait() == -signal.SIGKILL
    server.wait_for_line("listening on")


def test_after_a_crash_the_kernel_resets_the_peers(testbed, httpd):
    with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
        assert_serves(connection)
        httpd.process.kill()
        connection.sendall(REQUEST)
        with pytest.raises(ConnectionResetError):
            connection.recv(1)
