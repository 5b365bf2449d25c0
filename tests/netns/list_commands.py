"""`pillion block` and `pillion allow`, each call through an `ip netns exec` of its own."""

import ipaddress
import json
import os
import socket

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from pillion_lab.programs import find_program
from routing import wire

# No test blocks this source, so its datagram marks the end of those that were sent before.
WITNESS = "fd00:ffff::1"


def addresses(count, first="10.0.0.0", step=1):
    start = int(ipaddress.IPv4Address(first))
    return [socket.inet_ntoa((start + step * n).to_bytes(4)) for n in range(count)]


class Guard:
    def __init__(self, build, testbed):
        self.testbed = testbed
        self.program = find_program("pillion", build)

    def command(self, words, *rest):
        return [self.program, *words.split(), "--dev", self.testbed.dut.interface.name, *rest]

    def run(self, words, *rest, status=0, env=None):
        result = self.testbed.dut.run(self.command(words, *rest), check=False, env=env)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def refuses(self, words, *rest, env=None):
        return self.run(words, *rest, status=1, env=env).stderr

    def json(self, words, *rest):
        report = json.loads(self.run(words, "--json", *rest).stdout)
        assert report["version"] == 1
        return report

    def file(self, content):
        path = self.testbed.scratch / "feed.txt"
        text = "\n".join(content) + "\n" if isinstance(content, list) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def listed(self, *flags, kind="block"):
        return [line.split()[0] for line in self.run(f"{kind} list", *flags).stdout.splitlines()]

    def sizes(self, kind="block"):
        return {row["name"]: row["entries"] for row in self.json(f"{kind} lists")["lists"]}

    def passing(self, *sources):
        """Those of the sources whose datagram reaches a socket of the kernel's."""
        dut, peer = self.testbed.dut, self.testbed.peer
        cpus = os.sched_getaffinity(0)
        with dut.socket(socket.AF_INET6, socket.SOCK_DGRAM) as service, wire(peer) as tap:
            service.bind(("::", 0))
            datagram = UDP(sport=9, dport=service.getsockname()[1])
            # Frames stay in order only on one CPU.
            os.sched_setaffinity(0, {min(cpus)})
            try:
                for source in (*sources, WITNESS):
                    layer, family = (IPv6, 6) if ":" in source else (IP, 4)
                    packet = layer(src=source, dst=dut.address(family)) / datagram / source
                    tap.send(bytes(Ether(src=peer.interface.mac, dst=dut.interface.mac) / packet))
            finally:
                os.sched_setaffinity(0, cpus)
            return list(iter(lambda: service.recv(100).decode(), WITNESS))


def attach(build, testbed, *flags):
    guard = Guard(build, testbed)
    guard.run("attach", *flags)
    testbed.dut.run(["ip", "route", "add", "198.19.0.0/16", "dev", testbed.dut.interface.name])
    return guard
