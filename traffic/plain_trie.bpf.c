// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The plainest blocklist of prefixes: one lookup of the source in its family's LPM trie. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct ipv4_key {
    __u32 length;
    __be32 address;
};

struct ipv6_key {
    __u32 length;
    struct in6_addr address;
};

#define TRIE(name, key_type)                  \
    struct {                                  \
        __uint(type, BPF_MAP_TYPE_LPM_TRIE);  \
        __uint(map_flags, BPF_F_NO_PREALLOC); \
        __uint(max_entries, 1 << 20);         \
        __type(key, key_type);                \
        __type(value, __u64);                 \
    } name SEC(".maps")

TRIE(blocked_ipv4, struct ipv4_key);
TRIE(blocked_ipv6, struct ipv6_key);

SEC("xdp")
int plain_trie(struct xdp_md *frame)
{
    const void *end = (void *)(long)frame->data_end;
    const struct ethhdr *ethernet = (void *)(long)frame->data;
    const struct iphdr *ipv4 = (const void *)(ethernet + 1);
    const struct ipv6hdr *ipv6 = (const void *)(ethernet + 1);
    __u64 *drops = 0;

    if ((const void *)(ipv4 + 1) > end)
        return XDP_PASS;
    if (ethernet->h_proto == bpf_htons(ETH_P_IP))
        drops = bpf_map_lookup_elem(&blocked_ipv4, &(struct ipv4_key){32, ipv4->saddr});
    else if (ethernet->h_proto == bpf_htons(ETH_P_IPV6) && (const void *)(ipv6 + 1) <= end)
        drops = bpf_map_lookup_elem(&blocked_ipv6, &(struct ipv6_key){128, ipv6->saddr});
    if (!drops)
        return XDP_PASS;
    ++*drops;
    return XDP_DROP;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
