/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The last stage: counts a frame under its reason, and turns the reason into an XDP action. */
#pragma once

#include "layout.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, LAYOUT_MAX_REASONS);
    __type(key, __u32);
    __type(value, struct tally);
} counters SEC(".maps");

static __always_inline int action_of(enum reason reason)
{
#define X(name, counter, action)                         \
    if ((action) != XDP_PASS && reason == REASON_##name) \
        return action;
    PIPELINE_REASONS(X)
#undef X
    return XDP_PASS;
}

static __always_inline int verdict(enum reason reason, __u32 length)
{
    const __u32 index = reason;
    struct tally *tally = bpf_map_lookup_elem(&counters, &index);
    if (tally) {
        tally->frames++;
        tally->bytes += length;
    }
    return action_of(reason);
}
