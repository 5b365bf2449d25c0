/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A stage that shows what it is told, and treats frames from one port as its map says. */
#include <pillion_stage.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#ifndef NOTES
#define NOTES 4
#endif

char licence[] SEC("license") = "GPL";

struct orders {
    __u32 are_given;
    __u32 source_port;
    __u32 verdict;
    __u32 new_port;
    __u32 ifindex;
};

#define ARRAY(name, value_type, entries)  \
    struct {                              \
        __uint(type, BPF_MAP_TYPE_ARRAY); \
        __uint(max_entries, entries);     \
        __type(key, __u32);               \
        __type(value, value_type);        \
    } name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

ARRAY(orders, struct orders, 1);
ARRAY(seen, struct pillion_packet, 1);
/* The kernel would cut these two to the same name. */
ARRAY(notes_with_a_long_name, __u32, NOTES);
ARRAY(notes_with_a_long_name_too, __u32, 1);

/* From here on, the names are the pipeline's own. */
ARRAY(counters, __u64, 1);
__u32 stages;
__u32 stage_about = 1000;
const volatile __u32 layout_version = 7;

__noinline int pillion(void)
{
    const __u32 only = 0;
    __u64 *count = bpf_map_lookup_elem(&counters, &only);

    if (count)
        *count += layout_version;
    stages++;
    stage_about++;
    return 0;
}

static __noinline void parse_again(struct xdp_md *frame, __u32 offset, __u16 port)
{
    const __be16 wire = bpf_htons(port);

    if (bpf_xdp_store_bytes(frame, offset + sizeof(wire), (void *)&wire, sizeof(wire)) != 0) {
        bpf_printk("no room for port %u", port);
        bpf_trace_printk("at all", sizeof("at all"));
    }
}

PILLION_STAGE(frame, packet)
{
    const __u32 only = 0;
    const struct orders *now = bpf_map_lookup_elem(&orders, &only);

    if (!now || !now->are_given || packet->source_port != now->source_port)
        return PILLION_STAGE_NEXT;
    bpf_map_update_elem(&seen, &only, packet, BPF_ANY);
    pillion();
    if (now->new_port)
        parse_again(frame, packet->transport_offset, now->new_port);
    return now->ifindex ? bpf_redirect(now->ifindex, 0) : now->verdict;
}
