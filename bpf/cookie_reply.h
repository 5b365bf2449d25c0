/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Turns a SYN's frame into the SYN-ACK that src/tcp/half_open.c and src/wire/write.c would make. */
#pragma once

#include "cookie_layout.h"
#include "cookie_syn.h"

enum {
    REPLY_FLAGS = 0x12, /* SYN and ACK */
    REPLY_DONT_FRAGMENT = 0x4000,
    REPLY_MSS = 0x02040000,
    REPLY_SCALE = 0x01030308, /* RECEIVE_WINDOW_SCALE */
    REPLY_SACK = 0x01010402,
    REPLY_TIMESTAMPS = 0x0101080a,
    REPLY_SACK_AND_TIMESTAMPS = 0x0402080a,
    REPLY_MOST_WORDS = 10,
};

/* Completes a header that has its sequence number, and returns its length. */
static __always_inline __u32 make_tcp_header(__be32 words[REPLY_MOST_WORDS], const struct syn *syn,
                                             const struct cookie_offer *offer, __u32 timestamp)
{
    const __be32 scale = syn->scale == SYN_NO_SCALE ? 0 : bpf_htonl(REPLY_SCALE);
    __u32 mss = offer->mtu - ip_size_of(syn) - sizeof(struct tcphdr);
    __u32 count = scale ? 7 : 6;

    if (offer->max_segment && offer->max_segment < mss)
        mss = offer->max_segment;
    words[5] = bpf_htonl(REPLY_MSS | mss);
    words[6] = scale;
    if (syn->has_timestamp) {
        words[6] = bpf_htonl(syn->permits_sack ? REPLY_SACK_AND_TIMESTAMPS : REPLY_TIMESTAMPS);
        words[7] = bpf_htonl(timestamp);
        words[8] = bpf_htonl(syn->timestamp);
        words[9] = scale;
        count += 3;
    } else if (syn->permits_sack) {
        words[6] = bpf_htonl(REPLY_SACK);
        words[7] = scale;
        count++;
    }
    words[0] = bpf_htonl((__u32)syn->flow.local_port << 16 | syn->flow.remote_port);
    words[2] = bpf_htonl(syn->flow.peer_seq + 1);
    words[3] = bpf_htonl(count << 28 | REPLY_FLAGS << 16 | offer->window);
    const __u64 sum = sum_of(words, REPLY_MOST_WORDS) + syn->pseudo_sum + bpf_htons(4 * count);
    words[4] = bpf_htonl((__u32)bpf_ntohs(~folded(sum)) << 16);
    return 4 * count;
}

static __always_inline void store_ipv4(struct xdp_md *frame, const struct syn *syn,
                                       const struct cookie_offer *offer, __u32 tcp_length)
{
    __be32 words[] = {
        bpf_htonl(0x45000000 | offer->traffic_class << 16 | (sizeof(struct iphdr) + tcp_length)),
        bpf_htonl(REPLY_DONT_FRAGMENT),
        bpf_htonl((__u32)offer->hop_limit << 24 | IPPROTO_TCP << 16),
        syn->flow.local[3],
        syn->flow.remote[3],
    };
    words[2] |= bpf_htonl(bpf_ntohs(~folded(sum_of(words, sizeof(words) / 4))));
    bpf_xdp_store_bytes(frame, ETH_HLEN, words, sizeof(words));
}

static __always_inline void store_ipv6(struct xdp_md *frame, const struct syn *syn,
                                       const struct cookie_offer *offer, __u32 tcp_length)
{
    __be32 words[sizeof(struct ipv6hdr) / 4] = {
        bpf_htonl(0x60000000 | offer->traffic_class << 20),
        bpf_htonl(tcp_length << 16 | IPPROTO_TCP << 8 | offer->hop_limit),
    };
#pragma unroll
    for (int i = 0; i < 4; i++) {
        words[2 + i] = syn->flow.local[i];
        words[6 + i] = syn->flow.remote[i];
    }
    bpf_xdp_store_bytes(frame, ETH_HLEN, words, sizeof(words));
}

int cookie_write_tcp(struct xdp_md *frame, struct syn *syn, const struct cookie_offer *offer,
                     __u32 cookie, __u32 timestamp);
int cookie_write_ip(struct xdp_md *frame, const struct syn *syn, const struct cookie_offer *offer);

/* Moves `syn->end` to the answer's. False, with the frame as it was, if it has no room to grow. */
__noinline int cookie_write_tcp(struct xdp_md *frame, struct syn *syn,
                                const struct cookie_offer *offer, __u32 cookie, __u32 timestamp)
{
    __be32 tcp[REPLY_MOST_WORDS] = {0, bpf_htonl(cookie)};

    if (!syn || !offer)
        return false;
    const __u32 start = ETH_HLEN + ip_size_of(syn);
    syn->end = start + make_tcp_header(tcp, syn, offer, timestamp);
    /* The zeroes behind the options pad a short frame. */
    const __u32 length = syn->end < ETH_ZLEN ? ETH_ZLEN : syn->end;
    if (bpf_xdp_adjust_tail(frame, (int)(length - bpf_xdp_get_buff_len(frame))))
        return false;
    bpf_xdp_store_bytes(frame, start, tcp, bounded_length(length - start, sizeof(tcp)));
    return true;
}

__noinline int cookie_write_ip(struct xdp_md *frame, const struct syn *syn,
                               const struct cookie_offer *offer)
{
    if (!syn || !offer)
        return 0;
    if (syn->is_ipv4)
        store_ipv4(frame, syn, offer, syn->end - ETH_HLEN - sizeof(struct iphdr));
    else
        store_ipv6(frame, syn, offer, syn->end - ETH_HLEN - sizeof(struct ipv6hdr));
    return 0;
}
