/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A sender on this machine leaves checksums unfinished, and says so beside the frame. A native
 * redirect loses that note, so Linux would take the frame for a damaged one.
 */
#pragma once

#include "bounds.h"
#include "constants.h"
#include "packet.h"
#include "read.h"

#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>

enum {
    SUM_CHUNK = 512, /* the most that bpf_csum_diff takes in Linux 6.1 */
    SUM_MAX_CHUNKS = 20,
    TCP_CHECKSUM_AT = 16,
    UDP_CHECKSUM_AT = 6,
};

struct sum_chunk {
    __be32 words[SUM_CHUNK / 4];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct sum_chunk);
} spread_chunk SEC(".maps");

/* What to write into a frame once it is certain to be redirected. */
struct checksum_repair {
    __u32 offset; /* 0 for nothing */
    __u16 checksum;
};

static __always_inline __u16 fold_sum(__u64 sum)
{
#pragma unroll
    for (int i = 0; i < 4; i++)
        sum = (sum & 0xffff) + (sum >> 16);
    return sum;
}

int spread_sum(struct xdp_md *frame, __u32 offset, __u32 length);

/* RFC 1071. Negative if the frame ends first, or is too long. */
__noinline int spread_sum(struct xdp_md *frame, __u32 offset, __u32 length)
{
    const __u32 only = 0;
    if (!(stages & STAGE_SPREAD))
        return -1;
    struct sum_chunk *chunk = bpf_map_lookup_elem(&spread_chunk, &only);
    if (!chunk)
        return -1;

    __u64 sum = 0;
#pragma nounroll
    for (int i = 0; i < SUM_MAX_CHUNKS; i++) {
        if (length < SUM_CHUNK)
            __builtin_memset(chunk, 0, sizeof(*chunk));
        if (bpf_xdp_load_bytes(frame, offset, chunk, bounded_length(length, SUM_CHUNK)) != 0)
            break;
        sum += (__u32)bpf_csum_diff(NULL, 0, chunk->words, SUM_CHUNK, 0);
        if (length <= SUM_CHUNK)
            return fold_sum(sum);
        offset += SUM_CHUNK;
        length -= SUM_CHUNK;
    }
    return -1;
}

/* RFC 9293 §3.1, RFC 8200 §8.1. The ffff in a mapped IPv4 address adds nothing. */
static __always_inline __u16 pseudo_header_sum(const struct packet *packet, __u32 length)
{
    __u64 sum = bpf_htons(packet->protocol) + bpf_htons(length);
#pragma unroll
    for (int i = 0; i < 4; i++)
        sum += (__u64)packet->source[i] + packet->destination.address[i];
    return fold_sum(sum);
}

/* For unfragmented TCP or UDP. A wrong or absent checksum may be a tunnel's, around such a frame.
 */
static __always_inline bool can_vouch_for_checksum(struct xdp_md *frame,
                                                   const struct packet *packet,
                                                   struct checksum_repair *repair)
{
    const __u32 start = packet->transport_offset;
    const __u32 field_at = packet->protocol == IPPROTO_TCP ? TCP_CHECKSUM_AT : UDP_CHECKSUM_AT;
    __be16 ip[4];
    __u16 field = 0;

    if (!read_header(frame, packet->network_offset, ip, sizeof(ip)) ||
        bpf_xdp_load_bytes(frame, start + field_at, &field, sizeof(field)) != 0)
        return false;
    const __u32 end = packet->network_offset + (packet->destination.ip_version == 4
                                                    ? bpf_ntohs(ip[1])
                                                    : bpf_ntohs(ip[2]) + sizeof(struct ipv6hdr));
    const int sum = end > start + field_at ? spread_sum(frame, start, end - start) : -1;
    if (sum < 0)
        return false;

    const __u16 pseudo = pseudo_header_sum(packet, end - start);
    if (fold_sum(sum + pseudo) == 0xffff)
        return true;
    /* RFC 768: zero would mean that there is none. */
    *repair = (struct checksum_repair){start + field_at, sum == 0xffff ? 0xffff : ~sum};
    return field == pseudo;
}
