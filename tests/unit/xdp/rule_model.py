"""What docs/rules.md says that the rules do, in plain Python. None stands for "cannot be told"."""

from collections import Counter
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network

from rule_rig import HIDDEN, LIMIT, RULE
from xdp_model import AH, TCP, UDP, number, read

FLAG_NAMES = ["fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"]
# Let through while their allowance lasts.
STRAY = "stray"


@dataclass(frozen=True)
class Rule:
    action: str
    is_dry_run: bool = False
    proto: int | None = None
    src: IPv4Network | IPv6Network | None = None
    dst: IPv4Network | IPv6Network | None = None
    sport: range | None = None
    dport: range | None = None
    length: range | None = None
    tcp_set: int = 0
    tcp_clear: int = 0
    burst: int = 1  # a limit's; the model holds for the second in which it earns nothing
    is_per_source: bool = False

    def words(self):
        words = [self.action]
        if self.action == "limit":
            words += [f"--rate 1 --burst {self.burst}"] + ["--per-source"] * self.is_per_source
        for name in "proto", "src", "dst", "sport", "dport", "length":
            value = getattr(self, name)
            if value is not None:
                text = f"{value[0]}-{value[-1]}" if isinstance(value, range) else value
                words.append(f"--{name} {text}")
        for name, bits in ("set", self.tcp_set), ("clear", self.tcp_clear):
            if bits:
                names = (flag for bit, flag in enumerate(FLAG_NAMES) if bits >> bit & 1)
                words.append(f"--tcp-{name} {','.join(names)}")
        return " ".join(words + ["--dry-run"] * self.is_dry_run)


ANY = range(65536)


@dataclass(frozen=True)
class Shown:
    protocol: int | None
    is_authenticated: bool
    sport: range = ANY
    dport: range = ANY
    length: range = ANY
    flags: int | None = None


def exactly(value):
    return range(min(value, 65535), min(value, 65535) + 1)


def shown_by(packet):
    shown, data = Shown(packet.protocol, packet.is_authenticated), packet.transport
    if packet.protocol in (TCP, UDP) and len(data) >= 4:
        shown = replace(shown, sport=exactly(number(data, 0)), dport=exactly(number(data, 2)))
    if packet.protocol == TCP and len(data) >= 16:
        shown = replace(shown, flags=data[13])
    if packet.position is None:
        return replace(shown, length=exactly(packet.length))
    fragment_header = 8 if packet.address.version == 6 else 0
    if packet.protocol == UDP and 8 <= len(data) <= number(data, 4):
        return replace(shown, length=exactly(packet.headers - fragment_header + number(data, 4)))
    return replace(shown, length=range(exactly(packet.length - fragment_header)[0], 65536))


def within(possible, asked):
    if asked is None or (possible[0] in asked and possible[-1] in asked):
        return True
    return None if possible[0] <= asked[-1] and asked[0] <= possible[-1] else False


def holds(prefix, address, packet):
    if prefix is None or not getattr(packet.source, "ipv4_mapped", None):
        return prefix is None or address in prefix
    return None if address in prefix or (address.ipv4_mapped or address) in prefix else False


def fit(rule, packet, shown):
    def carries(*protocols):
        return None if shown.protocol is None else shown.protocol in protocols

    answers = [
        holds(rule.src, packet.source, packet),
        holds(rule.dst, packet.address, packet),
        within(shown.sport, rule.sport),
        within(shown.dport, rule.dport),
        within(shown.length, rule.length),
    ]
    if rule.proto is not None:
        answers.append((rule.proto == AH and shown.is_authenticated) or carries(rule.proto))
    if rule.sport or rule.dport:
        answers.append(carries(TCP, UDP))
    if asked := rule.tcp_set | rule.tcp_clear:
        answers.append(None if shown.flags is None else shown.flags & asked == rule.tcp_set)
    return False if False in answers else None if None in answers else True


class Model:
    """Remembers first fragments, as the pipeline does whatever becomes of the rules."""

    def __init__(self):
        self._datagrams = {}
        self._paid = Counter()

    def renew_limits(self):
        self._paid.clear()

    def _is_within(self, index, rule, source):
        sender = source.packed[:8] if rule.is_per_source else None
        self._paid[index, sender] += 1
        return self._paid[index, sender] <= rule.burst

    def _recall(self, packet, shown):
        """What is known of the packet, and whether it is a stray."""
        key = packet.source, packet.address, packet.datagram
        if packet.position == 0:
            self._datagrams[key] = shown
        if not packet.position or (packet.position, packet.protocol) == (8, TCP):
            return shown, False
        first = self._datagrams.get(key)
        if first and packet.protocol in (None, first.protocol):
            is_longer = shown.length[0] > first.length[-1]
            return replace(first, length=shown.length) if is_longer else first, False
        return shown, True

    def outcome(self, rules, frame):
        """The reason for a drop, None or STRAY, and the indexes of the rules that count it."""
        packet, counted, may_be_wanted = read(frame), [], False
        if packet.address is None or packet.is_discovery:
            can_drop = any(rule.action != "pass" and not rule.is_dry_run for rule in rules)
            return HIDDEN if packet.is_hidden and can_drop else None, []
        shown, is_stray = self._recall(packet, shown_by(packet))
        for index, rule in enumerate(rules):
            answer = fit(rule, packet, shown)
            if answer is None and is_stray:
                may_be_wanted |= rule.action == "pass" and not rule.is_dry_run
            elif answer or (answer is None and rule.action != "pass"):
                counted.append(index)
                is_within = rule.action == "limit" and self._is_within(index, rule, packet.source)
                if rule.is_dry_run or is_within:
                    continue
                if rule.action == "limit":
                    return LIMIT, counted
                if answer is None:
                    return HIDDEN, counted
                dropped = STRAY if may_be_wanted else RULE
                return dropped if rule.action == "drop" else None, counted
        return None, counted
