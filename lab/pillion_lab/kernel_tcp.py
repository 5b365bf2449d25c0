"""Proof that traffic went past the kernel's TCP, from the kernel's own counters."""

from pillion_lab.errors import LabError
from pillion_lab.host import Host


class KernelTcpWatch:
    """Watches a host's kernel from now on."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._before = host.tcp_counters()

    def verify(self, connections: int | None = None) -> None:
        """Raise LabError if the kernel's TCP has seen or sent any segment.

        Given `connections`, it must instead have carried exactly so many, whatever the segments.
        A connection over loopback counts twice, once for each end.
        """
        grown = {
            name: value - self._before[name] for name, value in self._host.tcp_counters().items()
        }
        opened = grown["PassiveOpens"] + grown["ActiveOpens"]
        if connections is None and (grown["InSegs"] or grown["OutSegs"]):
            raise LabError(
                f"traffic went through the kernel's TCP on {self._host.name}: "
                f"{grown['InSegs']} segments in, {grown['OutSegs']} out, {opened} connections"
            )
        if connections is not None and opened != connections:
            raise LabError(
                f"the kernel's TCP on {self._host.name} carried {opened} connections, "
                f"not the {connections} expected"
            )
