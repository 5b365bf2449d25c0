/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The last stage: counts a frame under its reason, and turns the reason into an XDP action. */
#pragma once

#include "layout.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, REASON_COUNT);
    __type(key, __u32);
    __type(value, __u64);
} counters SEC(".maps");

static __always_inline int verdict(enum reason reason)
{
    const __u32 index = reason;
    __u64 *frames = bpf_map_lookup_elem(&counters, &index);
    if (frames)
        ++*frames;

#define X(name, counter, action)                         \
    if ((action) != XDP_PASS && reason == REASON_##name) \
        return action;
    PIPELINE_REASONS(X)
#undef X
    return XDP_PASS;
}
