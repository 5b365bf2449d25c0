/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Someone else's XDP program, which counts frames, and which Pillion must leave where it is. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} frames SEC(".maps");

SEC("xdp")
int foreign(struct xdp_md *frame __attribute__((unused)))
{
    const __u32 only = 0;
    __u64 *count = bpf_map_lookup_elem(&frames, &only);
    if (count)
        __sync_fetch_and_add(count, 1);
    return XDP_PASS;
}
