"""Runs one load through TRex's own client, and prints the fields of a Report as JSON.

It is a script for the TRex host, and imports nothing of the lab: importing `trex` replaces scapy
and yaml with copies of its own. Its one argument is the job that trex.py describes.
"""

from __future__ import annotations

import json
import random
import re
import signal
import socket
import sys
import time
from collections.abc import Callable
from importlib import import_module
from ipaddress import ip_address, ip_network
from typing import Any

PORT = 0
FLOWS = 8191
MOST_CLIENTS = 256
MOST_IN_A_BURST = 2**32 - 1
PROBE_SECONDS = 10
RESPONSE_SECONDS = 0.5
stop_signals: list[int] = []


def connect(kind: Any, job: Any) -> Any:
    deadline = time.monotonic() + job["patience"]
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", job["ports"]["sync_port"])) == 0:
                break
        if time.monotonic() >= deadline:
            sys.exit(f"no TRex listens on port {job['ports']['sync_port']}: start it with -i")
        time.sleep(0.05)
    client = kind(server="127.0.0.1", verbose_level="none", sync_timeout=30, **job["ports"])
    client.connect()
    return client


def watch(client: Any, seconds: float, is_done: Callable[[], bool] | None = None) -> float:
    """Returns how long the traffic ran. A TRex that falls behind stretches its own clock."""
    start = time.monotonic()
    while time.monotonic() < start + seconds:
        if stop_signals or not client.is_traffic_active() or (is_done and is_done()):
            break
        time.sleep(0.02 if is_done else 0.001)
    return time.monotonic() - start


def frame(stl: Any, job: Any, payload: int, source: Any, port: int) -> Any:
    target = job["target"]
    packet = stl.Ether(src=job["own_mac"], dst=target["mac"])
    if target["vlan"]:
        packet /= stl.Dot1Q(vlan=target["vlan"])
    addresses = {"src": str(source), "dst": target["address"]}
    packet /= stl.IP(flags="DF", **addresses) if source.version == 4 else stl.IPv6(**addresses)
    if job["protocol"] == "udp":
        return packet / stl.UDP(sport=port, dport=target["port"]) / bytes(payload)
    linux = [("MSS", 1460), ("SAckOK", b""), ("Timestamp", (1, 0)), ("NOP", None), ("WScale", 7)]
    options = linux if job["tcp_options"] else []
    return packet / stl.TCP(sport=port, dport=target["port"], window=64240, options=options)


def varied_frames(stl: Any, job: Any, payload: int) -> Any:
    """Only a NIC can finish TRex's checksums, so each flow's is worked out here (RFC 1624)."""
    sources = ip_network(job["target"]["sources"])
    packet = frame(stl, job, payload, sources[0], 0)
    network = 18 if job["target"]["vlan"] else 14
    transport = network + (20 if sources.version == 4 else 40)
    checksum = transport + (6 if job["protocol"] == "udp" else 16)
    base = int.from_bytes(bytes(packet)[checksum : checksum + 2], "big")
    hosts = [random.randrange(min(sources.num_addresses, 2**32)) for _ in range(FLOWS)]
    ports = [random.randrange(1024, 65536) for _ in range(FLOWS)]
    sums = [(base - hosts[i] - ports[i]) % 0xFFFF or 0xFFFF for i in range(FLOWS)]
    program = []
    for name, size, offset, values in (
        ("source", 4, network + (12 if sources.version == 4 else 20), hosts),
        ("port", 2, transport, ports),
        ("checksum", 2, checksum, sums),
    ):
        first = int(sources[0]) % 2**32 if name == "source" else 0
        listed = [first + value for value in values]
        program += [stl.STLVmFlowVar(name, size=size, value_list=listed, op="inc")]
        program += [stl.STLVmWrFlowVar(name, pkt_offset=offset)]
    if sources.version == 4:
        program += [stl.STLVmFixIpv4(offset=network)]
    return stl.STLPktBuilder(pkt=packet, vm=stl.STLScVmRaw(program))


def send_packets(job: Any) -> dict[str, float]:
    stl, pace = import_module("trex.stl.api"), job["pace"]
    streams = []
    for number, stream in enumerate(job["streams"]):
        if stream["count"] <= MOST_IN_A_BURST:
            mode = stl.STLTXSingleBurst(total_pkts=stream["count"], pps=stream["weight"])
        else:
            mode = stl.STLTXCont(pps=stream["weight"])
        packet = varied_frames(stl, job, stream["payload"])
        streams.append(stl.STLStream(packet=packet, mode=mode, flow_stats=stl.STLFlowStats(number)))
    client = connect(stl.STLClient, job)
    try:
        client.acquire([PORT])  # not by force: it may be somebody's
        client.remove_all_streams([PORT])
        client.add_streams(streams, [PORT])
        client.clear_stats([PORT])
        rate = f"{pace['rate']}pps" if pace["rate"] else "100%"
        client.start([PORT], mult=rate, duration=pace["seconds"], force=True)
        print("sending", file=sys.stderr, flush=True)
        seconds = watch(client, pace["seconds"])
        client.stop([PORT], rx_delay_ms=max(round(pace["drain"] * 1000), 1))
        stats = client.get_stats([PORT])
        port = stats[PORT]
        returned = sum(stats["flow_stats"][i]["rx_pkts"]["total"] for i in range(len(streams)))
        return {
            "sent": port["opackets"],
            "seconds": seconds,
            "returned": returned,
            "answered": max(port["ipackets"] - returned, 0),
            "errors": port["oerrors"] + port["ierrors"],
        }
    finally:
        client.disconnect()


class Http:
    def __init__(self, job: Any) -> None:
        self.astf, self.job = import_module("trex.astf.api"), job
        closing = "" if job["keep_alive"] else "Connection: close\r\n"
        self.request = f"{job['head']}{closing}\r\n".encode()
        self.client = connect(self.astf.ASTFClient, job)

    def start(self, templates: list[tuple[Any, Any]], seconds: float, linger: float) -> None:
        """Each template is a program, and when to open connections for it."""
        astf, target = self.astf, self.job["target"]
        sources, server = ip_network(target["sources"]), ip_address(target["address"])
        # TRex picks the same ports each time, and the server may remember the last connections.
        count = min(sources.num_addresses, MOST_CLIENTS)
        first = random.randrange(0, min(sources.num_addresses, 2**32), count)
        clients = [sources[first], sources[first + count - 1]]
        # TRex counts in IPv4 addresses, and for IPv6 puts 96 bits before them.
        ranges = [
            astf.ASTFIPGenDist(ip_range=[str(ip_address(end.packed[-4:])) for end in ends])
            for ends in (clients, [server, server])
        ]
        addresses = astf.ASTFIPGen(*ranges, glob=astf.ASTFIPGenGlobal(ip_offset="0.0.0.0"))
        settings = astf.ASTFGlobalInfo()
        if server.version == 6:
            settings.ipv6.enable = 1
            settings.ipv6.src_msb = str(ip_address(sources[0].packed[:12] + bytes(4)))
            settings.ipv6.dst_msb = str(ip_address(server.packed[:12] + bytes(4)))
        pairs = []
        for number, (program, opening) in enumerate(templates):
            near = astf.ASTFTCPClientTemplate(
                addresses, program=program, port=target["port"], **opening
            )
            # TRex wants a server's side too, each on a port of its own. It is never used.
            unused = astf.ASTFProgram()
            unused.recv(1)
            far = astf.ASTFTCPServerTemplate(unused, astf.ASTFAssociationRule(port=number + 1))
            pairs.append(astf.ASTFTemplate(near, far))
        self.client.load_profile(astf.ASTFProfile(addresses, settings, templates=pairs))
        self.client.clear_stats()
        self.client.start(duration=seconds, t_duration=linger, client_mask=1 << PORT)

    def counters(self) -> Any:
        return self.client.get_traffic_stats(skip_zero=False)["client"]

    def exchanges(self, times: int, length: int, pause: float = 0) -> Any:
        program = self.astf.ASTFProgram()
        program.set_var("left", times)
        program.set_label("again")
        program.send(self.request)
        program.recv(length, clear=True)
        if pause:
            program.delay(round(pause * 1e6))
        program.jmp_nz("left", "again")
        return program

    def response_length(self) -> int:
        """ASTF parses no HTTP, so one request shows how long a response is, and its status."""
        target = self.job["target"]
        frames: list[Any] = []
        capture = self.client.start_capture(rx_ports=[PORT], limit=64)
        probe = self.exchanges(1, 1, RESPONSE_SECONDS)
        self.start([(probe, {"cps": 100, "limit": 1})], 0.1, PROBE_SECONDS)
        watch(self.client, PROBE_SECONDS, lambda: self.counters()["tcps_closed"] > 0)
        self.client.stop()
        self.client.stop_capture(capture["id"], frames)
        for each in frames:
            if status := re.search(rb"HTTP/1\.\d ([45]\d\d) ", each["binary"]):
                sys.exit(f"{target['path']} is answered with {int(status[1])}")
        length: int = self.counters()["tcps_rcvbyte"]
        if not length:
            sys.exit(
                f"{target['address']} did not answer: it needs a server on port {target['port']}, "
                f"and a route to {target['sources']} that leads to {self.job['own_mac']}"
            )
        return length

    def templates(self, length: int) -> list[tuple[Any, Any]]:
        rate, count = self.job["pace"]["rate"], min(self.job["pace"]["count"], MOST_IN_A_BURST)
        connections = min(self.job["connections"], count)
        if not self.job["keep_alive"]:
            # Each look for a free place costs time, which is then missing for receiving.
            is_slow = self.client.get_port_info([PORT])[0]["driver"] == "net_af_packet"
            loop = {"cps": 2e4 if is_slow else 1e6, "limit": connections, "cont": True}
            # The pause lets the server's FIN come first, or TIME_WAIT would hold the place.
            once = self.exchanges(1, length, pause=1e-4)
            return [(once, {"cps": rate, "limit": count} if rate else loop)]
        times, more = divmod(count, connections)
        pause = connections / rate if rate else 0
        return [
            (self.exchanges(each, length, pause), {"cps": rate or 10_000, "limit": limit})
            for each, limit in ((times + 1, more), (times, connections - more))
            if limit
        ]

    def send(self) -> dict[str, float]:
        pace = self.job["pace"]
        self.client.acquire()  # not by force: it may be somebody's
        length = self.response_length()

        def is_done() -> bool:
            return bool(self.counters()["tcps_rcvbyte"] >= pace["count"] * length)

        linger = 0.001 if self.job["keep_alive"] else max(pace["drain"], 0.001)
        self.start(self.templates(length), pace["seconds"], linger)
        print("sending", file=sys.stderr, flush=True)
        seconds = watch(self.client, pace["seconds"] + linger, is_done)
        self.client.stop()
        counters = self.counters()
        return {
            "sent": counters["tcps_sndbyte"] // len(self.request),
            "seconds": min(seconds, pace["seconds"]),
            "answered": counters["tcps_rcvbyte"] // length,
            "errors": counters["tcps_conndrops"] + counters["tcps_drops"],
        }


def send_requests(job: Any) -> dict[str, float]:
    http = Http(job)
    try:
        return http.send()
    finally:
        http.client.disconnect()


def main() -> None:
    job = json.loads(sys.argv[1])
    sys.path.insert(0, job["library"])
    signal.signal(signal.SIGTERM, lambda number, _frame: stop_signals.append(number))
    refusal = import_module("trex.common.trex_exceptions").TRexError
    try:
        print(json.dumps(send_requests(job) if job["protocol"] == "http" else send_packets(job)))
    except refusal as error:
        sys.exit(error.brief())


if __name__ == "__main__":
    main()
