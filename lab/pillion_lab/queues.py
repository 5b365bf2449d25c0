"""How many queues a veth has, and which of them the peer's frames arrive on."""

import os

from pillion_lab.testbed import Testbed


def send_on_queue(testbed: Testbed, queue: int) -> None:
    """From now on, the peer's TCP sends on that queue alone: veth keeps the sender's choice."""
    directory = f"/sys/class/net/{testbed.peer.interface.name}/queues"
    every_cpu = f"{(1 << (os.cpu_count() or 1)) - 1:x}"
    words = [every_cpu[max(end - 8, 0) : end] for end in range(len(every_cpu), 0, -8)]
    script = f"""
        echo {",".join(reversed(words))} >{directory}/tx-{queue}/xps_cpus
        for other in {directory}/tx-*; do
            [ $other = {directory}/tx-{queue} ] || echo 0 >$other/xps_cpus
        done
    """
    testbed.peer.run(["sh", "-ec", script])


def set_queues(testbed: Testbed, count: int) -> None:
    """At both ends. Under XDP, veth refuses a peer with more queues, so that one is last."""
    for host in (testbed.dut, testbed.peer):
        host.run(["ethtool", "--set-channels", host.interface.name, "rx", count, "tx", count])
