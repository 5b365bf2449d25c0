/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Drops the SYNs for a port while its server says that it is overloaded. */
#include "shed.h"

#include <pillion_stage.h>

#include <bpf/bpf_helpers.h>

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct load);
} load SEC(".maps");

PILLION_STAGE(frame, packet)
{
    if ((packet->tcp_flags & (PILLION_TCP_SYN | PILLION_TCP_ACK)) != PILLION_TCP_SYN)
        return PILLION_STAGE_NEXT;

    const __u32 only = 0;
    const struct load *now = bpf_map_lookup_elem(&load, &only);
    if (now && now->is_overloaded && now->port == packet->destination_port)
        return PILLION_STAGE_DROP;
    return PILLION_STAGE_NEXT;
}
