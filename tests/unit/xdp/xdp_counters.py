"""The pipeline's counters, in one system call: tests read them twice for each frame."""

import ctypes
import errno

_LIBBPF = ctypes.CDLL("libbpf.so.1")
_CPUS = _LIBBPF.libbpf_num_possible_cpus()
_WORDS = 2  # frames and bytes


def frames_counted(descriptor, names):
    count, cursor = ctypes.c_uint32(len(names)), ctypes.c_uint32()
    keys = (ctypes.c_uint32 * len(names))()
    stride = _WORDS * _CPUS
    values = (ctypes.c_uint64 * (stride * len(names)))()
    result = _LIBBPF.bpf_map_lookup_batch(
        descriptor, None, ctypes.byref(cursor), keys, values, ctypes.byref(count), None
    )
    assert result in (0, -errno.ENOENT)
    assert count.value == len(names)
    by_cpu = (values[cpu * _WORDS :: stride] for cpu in range(_CPUS))
    return dict(zip(names, map(sum, zip(*by_cpu, strict=True)), strict=True))
