// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * BPF_PROG_TEST_RUN repeats one frame, which keeps every cache warm. This gives the frame the next
 * of many source addresses each time, hands it to the program under test, and counts the verdicts.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_helpers.h>

enum {
    MOST_SOURCES = 1 << 17,
    VERDICTS = XDP_REDIRECT + 1,
};

const volatile __u32 source_count;
const volatile __u8 is_ipv6;

static __u32 next_source;

#define ARRAY(name, kind, entries, value_type)  \
    struct {                                    \
        __uint(type, kind);                     \
        __uint(max_entries, entries);           \
        __uint(key_size, sizeof(__u32));        \
        __uint(value_size, sizeof(value_type)); \
    } name SEC(".maps")

ARRAY(sources, BPF_MAP_TYPE_ARRAY, MOST_SOURCES, struct in6_addr);
ARRAY(verdicts, BPF_MAP_TYPE_ARRAY, VERDICTS, __u64);
ARRAY(subject, BPF_MAP_TYPE_PROG_ARRAY, 1, __u32);

/* A tail call from a function returns to its caller. The verifier assumes nothing of a global. */
__weak int call_subject(struct xdp_md *frame)
{
    bpf_tail_call(frame, &subject, 0);
    return XDP_ABORTED;
}

SEC("xdp")
int replay(struct xdp_md *frame)
{
    void *packet = (void *)(long)frame->data + ETH_HLEN;
    __u32 index = next_source;
    const struct in6_addr *source = bpf_map_lookup_elem(&sources, &index);

    if (!source || packet + sizeof(struct ipv6hdr) > (void *)(long)frame->data_end)
        return XDP_ABORTED;
    next_source = index + 1 < source_count ? index + 1 : 0;
    if (is_ipv6)
        ((struct ipv6hdr *)packet)->saddr = *source;
    else
        ((struct iphdr *)packet)->saddr = source->in6_u.u6_addr32[0];

    __u32 verdict = call_subject(frame);
    __u64 *count = bpf_map_lookup_elem(&verdicts, &verdict);

    if (count)
        ++*count;
    return (int)verdict;
}

/* As the program under test, this shows what the replay itself costs. */
SEC("xdp")
int empty(struct xdp_md *frame)
{
    (void)frame;
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
