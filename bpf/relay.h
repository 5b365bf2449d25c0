/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The slow way to a program. An AF_XDP socket takes frames of its own queue only, so those that
 * arrive on any other are copied into the program's ring.
 */
#pragma once

#include "bounds.h"
#include "layout.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, LAYOUT_SEATS);
    __type(key, __u32);
    /* Only the type must match. Each loader brings a ring of LAYOUT_RELAY_SIZE. */
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, 65536);
        });
} relays SEC(".maps");

/* The frame is longer than `head` and fits `room`. One load takes at most 65,535 bytes. */
static __always_inline enum reason copy_to(void *ring, struct xdp_md *frame, __u64 length,
                                           const __u32 head, const __u32 room)
{
    struct relayed_frame *record = bpf_ringbuf_reserve(ring, sizeof(*record) + room, 0);
    if (!record)
        return REASON_RELAY_FULL;
    const __u64 rest = bounded_length(length - head, room - head);
    const bool failed = (head && bpf_xdp_load_bytes(frame, 0, record->bytes, head)) ||
                        bpf_xdp_load_bytes(frame, head, record->bytes + head, rest);
    record->length = failed ? 0 : length;
    bpf_ringbuf_submit(record, 0);
    return REASON_RELAYED;
}

static __noinline enum reason relay(struct xdp_md *frame, __u32 seat)
{
    void *ring = bpf_map_lookup_elem(&relays, &seat);
    if (!ring)
        return REASON_RELAY_FULL;

    /* A record's size must be a constant: for ACKs and requests, each usual MTU, and merged TCP. */
    const __u64 length = bpf_xdp_get_buff_len(frame);
    if (length <= 256)
        return copy_to(ring, frame, length, 0, 256);
    if (length <= 1536)
        return copy_to(ring, frame, length, 0, 1536);
    if (length <= 9216)
        return copy_to(ring, frame, length, 0, 9216);
    if (length <= 65600)
        return copy_to(ring, frame, length, 9216, 65600);
    return REASON_OVERSIZED;
}
