"""The lists in XDP and in the editor, against a model that looks at every entry."""

import ipaddress
import random
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from list_rig import ALLOW, BLOCK, HOUR, Entry, Lists, now

NETWORKS = {32: ipaddress.IPv4Network, 128: ipaddress.IPv6Network}
START = now()


class Model:
    def __init__(self):
        self.entries = {}  # by kind, list and prefix

    def add(self, entries):
        latest = {}
        for entry in sorted(entries, key=end_of):
            latest[entry[:3]] = entry
        for key, entry in latest.items():
            self.entries[key] = entry._replace(drops=self.entries.get(key, entry).drops)
        self.keep(lambda entry: end_of(entry) > START)

    def keep(self, is_kept):
        self.entries = {key: entry for key, entry in self.entries.items() if is_kept(entry)}

    def decider(self, kind, source):
        covering = [e for e in self.entries.values() if e.kind == kind and source in e.prefix]
        return min(covering, key=lambda e: (-e.prefix.prefixlen, -end_of(e), e.list), default=None)

    def check(self, source):
        block, allow = self.decider(BLOCK, source), self.decider(ALLOW, source)
        return bool(block and not allow), [entry for entry in (block, allow) if entry]

    def drops(self, source):
        is_blocked, deciders = self.check(source)
        if deciders and deciders[0].kind == BLOCK:
            self.entries[deciders[-1][:3]] = deciders[-1]._replace(drops=deciders[-1].drops + 1)
        return is_blocked


def end_of(entry):
    return entry.expires or float("inf")


def prefix(size, number, bits):
    return NETWORKS[size]((number % 2**size, bits), strict=False)


def edges(network):
    first, last = int(network[0]), int(network[-1])
    size = network.max_prefixlen
    near = (prefix(size, number, size)[0] for number in (first - 1, first, last, last + 1))
    return [address for address in near if not getattr(address, "ipv4_mapped", None)]


@st.composite
def prefixes(draw):
    """Few bits differ, so that they nest and meet, also where a key's halves do."""
    size = draw(st.sampled_from([32, 128]))
    places = [0, 1, 2, 3, 9, 30, 31] + ([62, 63, 64, 65, 127] if size == 128 else [])
    number = sum(1 << place for place in draw(st.sets(st.sampled_from(places))))
    lengths = st.sampled_from([0, *(size - place for place in places)]) | st.integers(0, size)
    return prefix(size, draw(st.sampled_from([number, ~number])), draw(lengths))


kinds = st.sampled_from([BLOCK, BLOCK, BLOCK, ALLOW])
names = st.sampled_from(["b", "a", "c"])
expiries = st.sampled_from([0, 0, START + HOUR, START + 2 * HOUR, 1])
batches = st.lists(st.builds(Entry, kinds, names, prefixes(), expiries, st.just(0)), max_size=40)
edits = st.tuples(
    st.sampled_from(["add", "replace", "delete", "delete any"]), kinds, names, batches
)


def apply(lists, model, verb, kind, name, entries):
    if verb == "add":
        lists.give(entries, "add")
        model.add(entries)
    elif verb == "replace":
        lists.give(entries, "replace", kind, name)
        wanted = {entry.prefix for entry in entries}
        model.keep(lambda entry: entry[:2] != (kind, name) or entry.prefix in wanted)
        model.add(entry._replace(kind=kind, list=name) for entry in entries)
    else:
        name = "*" if verb == "delete any" else name
        for gone in [entry.prefix for entry in [*entries[:3], *model.entries.values()][::2]]:
            before = len(model.entries)
            model.keep(
                lambda e, p=gone: (e.kind, e.prefix) != (kind, p) or name not in ("*", e.list)
            )
            found, _ = lists.ask("delete", kind, name, gone.network_address, gone.prefixlen)
            assert found == (len(model.entries) < before)


@pytest.mark.parametrize("capacity", [120, 4096], ids=["tight", "roomy"])
def test_edits_and_verdicts_match_the_model(build, privileged, capacity):
    @settings(max_examples=25, deadline=None, database=None, derandomize=True)
    @given(batches, st.lists(edits, max_size=2))
    def agree(first, later):
        model, sources = Model(), set()
        for turn, edit in enumerate([("add", BLOCK, "a", first), *later]):
            sources.update(source for entry in edit[-1] for source in edges(entry.prefix))
            with lists.editing("edit" if turn else "afresh"):
                apply(lists, model, *edit)
                for source in sources:
                    assert lists.check(source) == model.check(source)
            for source in sources:
                assert lists.drops(source) == model.drops(source), source
            assert {entry[:3]: entry for entry in lists.entries()} == model.entries

    with closing(Lists(build, capacity)) as lists:
        agree()


def scattered(chance, size):
    return prefix(size, chance.getrandbits(size), chance.randint(12, size))


def clustered(chance, size):
    """Clusters within clusters, and now and then a prefix over many of them."""
    number = 0
    for place in range(0, size, size // 8):
        number |= min(chance.getrandbits(3), chance.getrandbits(3)) << place
    return prefix(size, number, size if chance.random() < 0.97 else chance.randint(size // 3, size))


def comb(chance, size):
    """Each node of the index can split off only a few, so that its depth and room run out."""
    number = 1 << chance.randrange(size) | chance.getrandbits(5)
    return prefix(size, number, size - chance.choice([0, 0, 0, 1, 2]))


@pytest.mark.parametrize("shape", [scattered, clustered, comb])
@pytest.mark.parametrize("room", [1, 16], ids=["tight", "roomy"])
def test_thousands_of_entries_of_any_shape(build, privileged, shape, room):
    chance = random.Random(room)
    drawn = {
        Entry(int(chance.random() < 0.1), "feed", shape(chance, size))
        for size in NETWORKS
        for _ in range(1500)
    }
    drops = dict.fromkeys(
        ((e.kind, e.prefix.max_prefixlen, int(e.prefix[0]), e.prefix.prefixlen) for e in drawn), 0
    )

    def longest(kind, source):
        size, number = source.max_prefixlen, int(source)
        keys = ((kind, size, number >> cut << cut, size - cut) for cut in range(size + 1))
        return next((key for key in keys if key in drops), None)

    sources = []
    for entry in chance.sample(sorted(drawn, key=str), 600):
        size = entry.prefix.max_prefixlen
        one_bit_off = prefix(size, int(entry.prefix[0]) ^ 1 << chance.randrange(size), size)
        sources += edges(entry.prefix) + edges(one_bit_off)[1:2]

    with closing(Lists(build, room * len(drawn))) as lists:
        lists.add(*drawn)
        for source in sources:
            block, allow = longest(BLOCK, source), longest(ALLOW, source)
            assert lists.drops(source) == bool(block and not allow), source
            if block:
                drops[allow or block] += 1
        for entry in lists.entries():
            network = entry.prefix
            key = entry.kind, network.max_prefixlen, int(network[0]), network.prefixlen
            assert entry.drops == drops.pop(key)
    assert not drops
