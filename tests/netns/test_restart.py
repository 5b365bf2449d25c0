"""However the server ends, the interface is Linux's again and the server can come straight back."""

import signal

import pytest

from pillion_lab.programs import find_program
from transfers import REQUEST, assert_serves

# Between two servers, segments reach the kernel, which resets them.
pytestmark = pytest.mark.kernel_tcp(connections=0)

ENDINGS = {"SIGTERM": lambda httpd: httpd.stop(), "SIGKILL": lambda httpd: httpd.process.kill()}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.matrix(xdp_mode="native", ending="SIGTERM")
def test_no_xdp_program_is_left(testbed, httpd, ending):
    with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
        assert_serves(connection)
        assert testbed.dut.xdp_program() is not None
        ENDINGS[ending](httpd)
    assert testbed.dut.xdp_program() is None
    with pytest.raises(ConnectionRefusedError):
        testbed.peer.connect(testbed.dut.address(), httpd.port)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.matrix(xdp_mode="native", ending="SIGKILL")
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


def test_after_a_crash_the_kernel_resets_the_peers_at_once(testbed, httpd):
    with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
        assert_serves(connection)
        httpd.process.kill()
        before = testbed.peer.tcp_counters()["RetransSegs"]
        connection.sendall(REQUEST)
        with pytest.raises(ConnectionResetError):
            connection.recv(1)
        assert testbed.peer.tcp_counters()["RetransSegs"] == before


@pytest.mark.kernel_tcp(connections=1)
def test_a_crash_spares_linuxs_connections_and_needs_no_cleaning_up(testbed, start_httpd, site):
    def assert_linux_carries():
        client.sendall(b"ping")
        assert served.recv(4) == b"ping"

    httpd = start_httpd(site)
    with testbed.dut.socket() as listener:
        listener.bind((testbed.dut.address(), 22))
        listener.listen()
        with (
            testbed.peer.connect(testbed.dut.address(), 22) as client,
            listener.accept()[0] as served,
        ):
            served.settimeout(10)
            with testbed.peer.connect(testbed.dut.address(), httpd.port) as orphan:
                assert_serves(orphan)
                httpd.process.kill()
                assert_linux_carries()
                start_httpd(site)
                assert_linux_carries()
                orphan.sendall(REQUEST)
                with pytest.raises(ConnectionResetError):
                    orphan.recv(1)
            with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
                assert_serves(connection)
