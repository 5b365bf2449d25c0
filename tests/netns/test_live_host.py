"""A server comes and goes on a host's only interface, and those who use Linux notice nothing."""

import pytest

import veth_only
from bystanders import iperf_transfer, new_ssh_connections, ping_stream, ssh_session, udp_echo
from pillion_lab.httpd import Httpd
from pillion_lab.veth import veth_testbed
from pillion_lab.waiting import wait_until
from transfers import REQUEST, assert_serves

pytestmark = [
    pytest.mark.slow,
    pytest.mark.commands("iperf3", "ping", "ss", "ssh", "ssh-keygen", "sshd", "unshare", "wrk"),
]

PORT = 8080


@pytest.fixture
def live(privileged):
    """A testbed without the usual count of Linux's connections, which cannot be foretold here."""
    with veth_testbed() as testbed:
        yield testbed
        testbed.finish_processes()


@pytest.fixture
def start(build, live, site, xdp_mode):
    return lambda: Httpd(live.dut, site, live.scratch, xdp_mode=xdp_mode, port=PORT, build=build)


def load(testbed, httpd):
    """Starts wrk, and returns it once XDP is steering its requests."""
    wrk = testbed.peer.start(["wrk", "-t1", "-c16", "-d120", httpd.url("/small")])

    def is_loaded():
        counters = httpd.counters()
        return min(counters["http_requests"], counters["xdp_steered"]) >= 500

    wait_until(is_loaded, "the load", timeout=60)
    return wrk


@veth_only.makes_a_veth
def test_ssh_and_iperf_survive_stops_and_kills(live, start, xdp_mode, sanitized, tmp_path):
    rounds = 50 if xdp_mode == "native" and not sanitized else 5
    with ssh_session(live, tmp_path) as check_ssh, iperf_transfer(live) as check_iperf:
        for ending in ["SIGTERM", "SIGKILL"] * rounds:
            httpd = start()
            with live.peer.connect(live.dut.address(), PORT) as client:
                assert_serves(client)
                wrk = load(live, httpd)
                check_ssh()
                check_iperf()
                if ending == "SIGTERM":
                    httpd.stop()
                else:
                    httpd.process.kill()
                    client.sendall(REQUEST)
                    with pytest.raises(ConnectionResetError):
                        client.recv(1)
            wrk.kill()
            check_ssh()
        check_iperf()
    assert live.dut.xdp_program() is None


@veth_only.makes_a_veth
def test_only_the_servers_own_flows_are_taken(live, start, tmp_path):
    with (
        ssh_session(live, tmp_path) as session,
        new_ssh_connections(live) as new_connections,
        udp_echo(live, PORT) as udp,
        ping_stream(live) as ping,
    ):

        def check_all():
            for check in (session, new_connections, udp, ping):
                check()

        check_all()
        httpd = start()
        check_all()
        counters = httpd.counters()
        assert counters["xdp_steered"] == 0
        assert counters["xdp_passed_other_port"] > 0
        wrk = load(live, httpd)
        check_all()
        httpd.stop()
        wrk.kill()
        check_all()
