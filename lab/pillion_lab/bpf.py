"""Any BPF object through libbpf: load it, use its maps, and run its XDP programs on frames.

with BpfObject(path, constants={"stages": 1}) as loaded:
    result = loaded.program("pillion").run(frame)
    counts = loaded.map("counters").per_cpu(bytes(4))
"""

import ctypes
import errno
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

from pillion_lab.errors import LabError, UnavailableError

_BTF_KIND_DATASEC = 15
_PER_CPU_MAP_TYPES = (5, 6, 10)  # hash, array, LRU hash
_ATTACH_TYPE_XDP = 37
_BPF_F_XDP_HAS_FRAGS = 1 << 5
_ROOM_TO_GROW = 4096  # a program can lengthen a frame by less than a page

_SIGNATURES: Mapping[str, tuple[Any, ...]] = {  # the result, then the arguments
    "bpf_link_create": (c_int, c_int, c_int, c_int, c_void_p),
    "bpf_map__fd": (c_int, c_void_p),
    "bpf_map__initial_value": (c_void_p, c_void_p, POINTER(c_size_t)),
    "bpf_map__key_size": (c_uint32, c_void_p),
    "bpf_map__set_pin_path": (c_int, c_void_p, c_char_p),
    "bpf_map__type": (c_int, c_void_p),
    "bpf_map__value_size": (c_uint32, c_void_p),
    "bpf_map_delete_elem": (c_int, c_int, c_char_p),
    "bpf_map_lookup_elem": (c_int, c_int, c_char_p, c_void_p),
    "bpf_map_update_batch": (c_int, c_int, c_char_p, c_char_p, POINTER(c_uint32), c_void_p),
    "bpf_map_update_elem": (c_int, c_int, c_char_p, c_char_p, c_uint64),
    "bpf_object__btf": (c_void_p, c_void_p),
    "bpf_object__close": (None, c_void_p),
    "bpf_object__find_map_by_name": (c_void_p, c_void_p, c_char_p),
    "bpf_object__find_program_by_name": (c_void_p, c_void_p, c_char_p),
    "bpf_object__load": (c_int, c_void_p),
    "bpf_object__next_map": (c_void_p, c_void_p, c_void_p),
    "bpf_object__next_program": (c_void_p, c_void_p, c_void_p),
    "bpf_object__open_file": (c_void_p, c_char_p, c_void_p),
    "bpf_prog_get_fd_by_id": (c_int, c_uint32),
    "bpf_prog_test_run_opts": (c_int, c_int, c_void_p),
    "bpf_program__fd": (c_int, c_void_p),
    "bpf_program__set_flags": (c_int, c_void_p, c_uint32),
    "btf__find_by_name_kind": (c_int, c_void_p, c_char_p, c_uint32),
    "btf__name_by_offset": (c_char_p, c_void_p, c_uint32),
    "btf__type_by_id": (POINTER(c_uint32), c_void_p, c_uint32),
    "libbpf_num_possible_cpus": (c_int,),
}


class BpfError(LabError):
    """A call into libbpf failed. libbpf puts details, such as the verifier's log, on stderr."""

    def __init__(self, action: str, number: int) -> None:
        super().__init__(f"cannot {action}: {os.strerror(number)}")
        self.errno = number


class Action(IntEnum):
    ABORTED = 0
    DROP = 1
    PASS = 2
    TX = 3
    REDIRECT = 4


@dataclass(frozen=True)
class RunResult:
    action: Action
    frame: bytes
    nanoseconds: int
    """The mean over the repeats."""


class _TestRunOptions(ctypes.Structure):
    _fields_ = (
        ("sz", c_size_t),
        ("data_in", c_char_p),
        ("data_out", c_void_p),
        ("data_size_in", c_uint32),
        ("data_size_out", c_uint32),
        ("ctx_in", c_void_p),
        ("ctx_out", c_void_p),
        ("ctx_size_in", c_uint32),
        ("ctx_size_out", c_uint32),
        ("retval", c_uint32),
        ("repeat", c_int),
        ("duration", c_uint32),
        ("flags", c_uint32),
    )


class _XdpContext(ctypes.Structure):
    _fields_ = (
        ("data", c_uint32),
        ("data_end", c_uint32),
        ("data_meta", c_uint32),
        ("ingress_ifindex", c_uint32),
        ("rx_queue_index", c_uint32),
    )


@functools.cache
def _libbpf() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libbpf.so.1", use_errno=True)
    except OSError as error:
        raise UnavailableError(f"{error}: apt-get install libbpf1") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _check(result: int, action: str) -> int:
    if result < 0:
        raise BpfError(action, -result)
    return result


class Program:
    """An XDP program. Interface indexes are those of the calling thread's network namespace."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def run(self, frame: bytes, *, repeat: int = 1, ifindex: int = 0, queue: int = 0) -> RunResult:
        """Run the program under BPF_PROG_TEST_RUN: maps change, but nothing is sent or redirected.

        A frame has at least 14 bytes, and comes in several buffers if it does not fit a page. A
        queue other than 0 needs an interface that has it. Each repeat sees the last one's output.
        """
        output = ctypes.create_string_buffer(len(frame) + _ROOM_TO_GROW)
        context = _XdpContext(data_end=len(frame), ingress_ifindex=ifindex, rx_queue_index=queue)
        options = _TestRunOptions(
            sz=ctypes.sizeof(_TestRunOptions),
            data_in=frame,
            data_size_in=len(frame),
            data_out=ctypes.addressof(output),
            data_size_out=len(output),
            ctx_in=ctypes.addressof(context),
            ctx_size_in=ctypes.sizeof(context),
            repeat=repeat,
        )
        result = _libbpf().bpf_prog_test_run_opts(self.descriptor, byref(options))
        _check(result, f"run the program on a frame of {len(frame)} bytes")
        frame = output.raw[: options.data_size_out]
        return RunResult(Action(options.retval), frame, options.duration)

    def attach(self, ifindex: int) -> int:
        """Attach by bpf_link, natively if the driver can. Closing the result detaches."""
        link = _libbpf().bpf_link_create(self.descriptor, ifindex, _ATTACH_TYPE_XDP, None)
        return _check(link, f"attach to interface {ifindex}")


@contextmanager
def program_by_id(identifier: int) -> Iterator[Program]:
    """A program that another process has loaded."""
    descriptor = _check(_libbpf().bpf_prog_get_fd_by_id(identifier), f"open program {identifier}")
    try:
        yield Program(descriptor)
    finally:
        os.close(descriptor)


class Map:
    """Keys and values are bytes of exactly the map's sizes. An absent key raises KeyError."""

    def __init__(self, name: str, handle: int) -> None:
        libbpf = _libbpf()
        self.name = name
        self.descriptor: int = libbpf.bpf_map__fd(handle)
        self.key_size: int = libbpf.bpf_map__key_size(handle)
        self.value_size: int = libbpf.bpf_map__value_size(handle)
        self._is_per_cpu = libbpf.bpf_map__type(handle) in _PER_CPU_MAP_TYPES
        self._copies = 1
        self._stride = self.value_size
        if self._is_per_cpu:
            self._copies = _check(libbpf.libbpf_num_possible_cpus(), "count the CPUs")
            self._stride += -self.value_size % 8

    def per_cpu(self, key: bytes) -> list[bytes]:
        """The value on each possible CPU, or the only one of an ordinary map."""
        values = ctypes.create_string_buffer(self._copies * self._stride)
        result = _libbpf().bpf_map_lookup_elem(self.descriptor, self._checked(key), values)
        self._check_found(result, key, "read")
        raw = values.raw
        return [raw[at : at + self.value_size] for at in range(0, len(raw), self._stride)]

    def total(self, key: bytes) -> int:
        """The value as an unsigned integer, summed over the CPUs."""
        return sum(int.from_bytes(value, sys.byteorder) for value in self.per_cpu(key))

    def __getitem__(self, key: bytes) -> bytes:
        if self._is_per_cpu:
            raise TypeError(f"{self.name} has a value for each CPU: use per_cpu or total")
        return self.per_cpu(key)[0]

    def __setitem__(self, key: bytes, value: bytes) -> None:
        """In a per-CPU map, every CPU gets the value."""
        values = self._for_each_cpu(value)
        result = _libbpf().bpf_map_update_elem(self.descriptor, self._checked(key), values, 0)
        _check(result, f"write to {self.name}")

    def update(self, items: Mapping[bytes, bytes]) -> None:
        """Set many keys with one system call."""
        keys = b"".join(map(self._checked, items))
        values = b"".join(map(self._for_each_cpu, items.values()))
        count = c_uint32(len(items))
        result = _libbpf().bpf_map_update_batch(self.descriptor, keys, values, byref(count), None)
        _check(result, f"write to {self.name}")

    def __delitem__(self, key: bytes) -> None:
        result = _libbpf().bpf_map_delete_elem(self.descriptor, self._checked(key))
        self._check_found(result, key, "delete from")

    def _checked(self, key: bytes) -> bytes:
        if len(key) != self.key_size:
            raise ValueError(f"a key of {self.name} is {self.key_size} bytes, not {len(key)}")
        return key

    def _for_each_cpu(self, value: bytes) -> bytes:
        if len(value) != self.value_size:
            raise ValueError(f"a value of {self.name} is {self.value_size} bytes, not {len(value)}")
        return value.ljust(self._stride, b"\0") * self._copies

    def _check_found(self, result: int, key: bytes, verb: str) -> None:
        if result == -errno.ENOENT:
            raise KeyError(key)
        _check(result, f"{verb} {self.name}")


class BpfObject:
    """A loaded object file. Its programs and maps are usable until it is closed. None is pinned."""

    def __init__(
        self,
        path: Path,
        constants: Mapping[str, int | bytes] | None = None,
        *,
        multi_buffer: bool = False,
    ) -> None:
        """`constants` sets `const volatile` globals, which the verifier then takes as given.

        `multi_buffer` loads every program as if its section were "xdp.frags".
        """
        self._path = path
        self._handle: int | None = _libbpf().bpf_object__open_file(os.fsencode(path), None)
        if self._handle is None:
            raise BpfError(f"open {path}", ctypes.get_errno())
        try:
            for name, value in (constants or {}).items():
                self._set_constant(name, value)
            self._forget_pins()
            if multi_buffer:
                self._allow_multi_buffer()
            _check(_libbpf().bpf_object__load(self._handle), f"load {path}")
        except BaseException:
            self.close()
            raise

    def program(self, name: str) -> Program:
        handle = _libbpf().bpf_object__find_program_by_name(self._open_handle(), name.encode())
        if handle is None:
            raise LabError(f"{self._path} has no program named {name}")
        return Program(_libbpf().bpf_program__fd(handle))

    def map(self, name: str) -> Map:
        return Map(name, self._find_map(name))

    def constant(self, name: str) -> bytes:
        return ctypes.string_at(*self._locate_constant(name))

    def close(self) -> None:
        _libbpf().bpf_object__close(self._handle)
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_handle(self) -> int:
        if self._handle is None:
            raise LabError(f"{self._path} is closed")
        return self._handle

    def _forget_pins(self) -> None:
        """A pin would outlast the object, or share a map with a copy that is in use."""
        handle = None
        while handle := _libbpf().bpf_object__next_map(self._handle, handle):
            _libbpf().bpf_map__set_pin_path(handle, None)

    def _allow_multi_buffer(self) -> None:
        handle = None
        while handle := _libbpf().bpf_object__next_program(self._handle, handle):
            _libbpf().bpf_program__set_flags(handle, _BPF_F_XDP_HAS_FRAGS)

    def _find_map(self, name: str) -> int:
        handle: int | None = _libbpf().bpf_object__find_map_by_name(
            self._open_handle(), name.encode()
        )
        if handle is None:
            raise LabError(f"{self._path} has no map named {name}")
        return handle

    def _locate_constant(self, name: str) -> tuple[int, int]:
        """Its address in libbpf's image of .rodata, and its size."""
        libbpf = _libbpf()
        btf = libbpf.bpf_object__btf(self._open_handle())
        section_id = btf and libbpf.btf__find_by_name_kind(btf, b".rodata", _BTF_KIND_DATASEC)
        if section_id and section_id > 0:
            # In 32-bit words: name, info and size, then type, offset and size of each variable.
            section = libbpf.btf__type_by_id(btf, section_id)
            for index in range(section[1] & 0xFFFF):
                variable, offset, size = section[3 + 3 * index : 6 + 3 * index]
                name_offset = libbpf.btf__type_by_id(btf, variable)[0]
                if libbpf.btf__name_by_offset(btf, name_offset) == name.encode():
                    rodata = self._find_map(".rodata")
                    return libbpf.bpf_map__initial_value(rodata, byref(c_size_t())) + offset, size
        raise LabError(f"{self._path} has no constant named {name}, or was compiled without -g")

    def _set_constant(self, name: str, value: int | bytes) -> None:
        address, size = self._locate_constant(name)
        if isinstance(value, int):
            value = value.to_bytes(size, sys.byteorder, signed=value < 0)
        if len(value) != size:
            raise ValueError(f"{name} is {size} bytes, not {len(value)}")
        ctypes.memmove(address, value, size)
