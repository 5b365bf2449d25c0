"""Linux's own services on the device under test, in use by the peer."""

import re
import select
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from pillion_lab.waiting import wait_until

PATIENCE = 30
IPERF_CLIENT_PORT = 5301

# The accounts and sshd's empty directory exist only in its own mount namespace.
PRIVATE_SSHD = """
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir -m 755 /run/sshd
    mount --bind "$1/passwd" /etc/passwd
    exec "$2" -D -e -f "$1/sshd_config"
"""


def start_sshd(host, directory):
    for key in ("host_key", "user_key"):
        host.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / key])
    (directory / "passwd").write_text(
        f"visitor:*:0:0::{directory}:/bin/sh\nsshd:*:65534:65534::/run/sshd:/bin/false\n"
    )
    (directory / "sshd_config").write_text(f"""
        ListenAddress {host.address()}
        HostKey "{directory}/host_key"
        AuthorizedKeysFile "{directory}/user_key.pub"
        PidFile "{directory}/sshd.pid"
        AuthenticationMethods publickey
        StrictModes no
        UsePAM no
    """)
    command = ["unshare", "--mount", "sh", "-ec", PRIVATE_SSHD, "sh", directory]
    host.start([*command, shutil.which("sshd")]).wait_for_line("Server listening", PATIENCE)


@contextmanager
def ssh_session(testbed, directory):
    """Gives a check that the session, which never reconnects, still carries a line both ways."""
    start_sshd(testbed.dut, directory)
    address = testbed.dut.address()
    (directory / "known").write_text(f"{address} {(directory / 'host_key.pub').read_text()}")
    command = [*testbed.peer.launcher(), "ssh", "-F", "none", "-i", directory / "user_key"]
    for option in (
        "BatchMode=yes",
        "IdentityAgent=none",
        f'UserKnownHostsFile="{directory}/known"',
    ):
        command += ["-o", option]
    command += ["-o", "KexAlgorithms=curve25519-sha256", f"visitor@{address}", "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as ssh:

        def check():
            ssh.stdin.write(b"still there?\n")
            assert select.select([ssh.stdout], [], [], PATIENCE)[0], "ssh has stalled"
            assert ssh.stdout.readline() == b"still there?\n"

        try:
            check()
            yield check
            ssh.stdin.close()
            assert ssh.wait(PATIENCE) == 0
        finally:
            ssh.kill()


@contextmanager
def iperf_transfer(testbed):
    """Gives a check that the transfer has moved on since the last one."""
    common = ["iperf3", "--forceflush", "--interval", 0.2]
    server = testbed.dut.start([*common, "--server", "--one-off", "--bind", testbed.dut.address()])
    server.wait_for_line("Server listening", PATIENCE)
    options = ["--cport", IPERF_CLIENT_PORT, "--time", 900, "--bitrate", "50M", "--length", "16K"]
    client = testbed.peer.start([*common, "--client", testbed.dut.address(), *options])
    client.wait_for_line("connected to", PATIENCE)

    def acknowledged():
        assert client.running, client.describe()
        status = testbed.peer.run(["ss", "-Hti", f"sport = {IPERF_CLIENT_PORT}"]).stdout
        assert status.startswith("ESTAB"), status
        return int(re.search(r"bytes_acked:(\d+)", status)[1])

    seen = [acknowledged()]

    def check():
        def moved():
            now = acknowledged()
            return now if now > seen[-1] else None

        seen.append(wait_until(moved, "iperf3 to move on", PATIENCE))

    yield check
    assert server.running, server.describe()
    for process in (client, server):
        process.kill()
        process.wait()  # it may have noticed the other's end first


@contextmanager
def ping_stream(testbed):
    """Gives a check that another reply arrives."""
    ping = testbed.peer.start(["ping", "-n", "-i0.01", "-w900", testbed.dut.address()])

    def check():
        before = ping.stdout.count("bytes from")
        wait_until(lambda: ping.stdout.count("bytes from") > before, "a ping", PATIENCE)

    yield check
    ping.kill()


@contextmanager
def udp_echo(testbed, port):
    """Gives a check that a datagram makes the round trip."""
    with (
        testbed.peer.socket(kind=socket.SOCK_DGRAM) as client,
        testbed.dut.socket(kind=socket.SOCK_DGRAM) as server,
    ):
        server.bind((testbed.dut.address(), port))
        client.connect(server.getsockname())

        def check():
            client.send(b"echo")
            server.sendto(*server.recvfrom(100))
            assert client.recv(100) == b"echo"

        yield check


@contextmanager
def new_ssh_connections(testbed):
    """Connects to sshd again and again, and gives a check that one more has succeeded."""
    done, greeted = threading.Event(), threading.Event()

    def knock():
        while not done.wait(0.02):
            with testbed.peer.connect(testbed.dut.address(), 22, PATIENCE) as connection:
                assert connection.recv(100).startswith(b"SSH-2.0-")
            greeted.set()

    def check():
        greeted.clear()
        assert greeted.wait(PATIENCE)

    with ThreadPoolExecutor(1) as thread:
        knocking = thread.submit(knock)
        try:
            yield check
        finally:
            done.set()
            knocking.result()
