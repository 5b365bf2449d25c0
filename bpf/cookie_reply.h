/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Turns a SYN's frame into the SYN-ACK that src/tcp/half_open.c and src/wire/write.c would make. */
#pragma once

#include "cookie_layout.h"
#include "cookie_syn.h"

enum {
    REPLY_FLAGS = 0x12, /* SYN and ACK */
    REPLY_DONT_FRAGMENT = 0x4000,
    REPLY_SCALE = WORD_SCALE | 8, /* RECEIVE_WINDOW_SCALE */
    REPLY_LEAST_WORDS = 6,
    REPLY_MOST_WORDS = 10,
};

struct reply_header {
    __be32 words[REPLY_MOST_WORDS];
    __u32 length;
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
    words[5] = bpf_htonl(WORD_MSS | mss);
    words[6] = scale;
    if (syn->has_timestamp) {
        words[6] = bpf_htonl(syn->permits_sack ? WORD_SACK_AND_TIMESTAMPS : WORD_TIMESTAMPS);
        words[7] = bpf_htonl(timestamp);
        words[8] = bpf_htonl(syn->timestamp);
        words[9] = scale;
        count += 3;
    } else if (syn->permits_sack) {
        words[6] = bpf_htonl(WORD_SACK);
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

/* The frame has room for them, but the verifier must see that. */
static __always_inline void store_words(struct xdp_md *frame, const __u32 offset,
                                        const __be32 *words, const int count)
{
    aliasing_word *to = frame_at(frame, offset);
    if (!frame_reaches(frame, to + count))
        return;
#pragma unroll
    for (int i = 0; i < count; i++)
        to[i] = words[i];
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
    store_words(frame, ETH_HLEN, words, sizeof(words) / 4);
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
    store_words(frame, ETH_HLEN, words, sizeof(words) / 4);
}

/* As much of it as the frame holds. */
static __always_inline void store_tcp(struct xdp_md *frame, const __u32 offset,
                                      const struct reply_header *tcp)
{
    aliasing_word *to = frame_at(frame, offset);
    __u16 *padding = (__u16 *)(to + REPLY_LEAST_WORDS);

    if (frame_reaches(frame, padding + 1))
        *padding = 0;
#pragma unroll
    for (int i = 0; i < REPLY_MOST_WORDS && frame_reaches(frame, &to[i + 1]); i++)
        to[i] = tcp->words[i];
}

static __always_inline void swap_macs(struct xdp_md *frame)
{
    __u16 *halves = frame_at(frame, 0);
    if (!frame_reaches(frame, halves + ETH_ALEN))
        return;
#pragma unroll
    for (int i = 0; i < ETH_ALEN / 2; i++) {
        const __u16 ours = halves[i];
        halves[i] = halves[i + ETH_ALEN / 2];
        halves[i + ETH_ALEN / 2] = ours;
    }
}

int cookie_write_frame(struct xdp_md *frame, const struct syn *syn,
                       const struct cookie_offer *offer, const struct reply_header *tcp);

/* False, with the frame as it was, if it has no room to grow. */
__noinline int cookie_write_frame(struct xdp_md *frame, const struct syn *syn,
                                  const struct cookie_offer *offer, const struct reply_header *tcp)
{
    if (!syn || !offer || !tcp)
        return false;
    const __u32 end = ETH_HLEN + ip_size_of(syn) + tcp->length;
    const int growth = (int)((end < ETH_ZLEN ? ETH_ZLEN : end) - bpf_xdp_get_buff_len(frame));
    /* Behind a dispatcher it cannot shrink either. What is left over is then Ethernet's padding. */
    if (growth && bpf_xdp_adjust_tail(frame, growth) && growth > 0)
        return false;

    swap_macs(frame);
    if (syn->is_ipv4) {
        store_ipv4(frame, syn, offer, tcp->length);
        store_tcp(frame, ETH_HLEN + sizeof(struct iphdr), tcp);
    } else {
        store_ipv6(frame, syn, offer, tcp->length);
        store_tcp(frame, ETH_HLEN + sizeof(struct ipv6hdr), tcp);
    }
    return true;
}

int cookie_reply(struct xdp_md *frame, const struct syn *syn, const struct cookie_offer *offer,
                 __u32 cookie, __u32 timestamp);

__noinline int cookie_reply(struct xdp_md *frame, const struct syn *syn,
                            const struct cookie_offer *offer, __u32 cookie, __u32 timestamp)
{
    struct reply_header tcp = {{0, bpf_htonl(cookie)}, 0};

    if (!syn || !offer)
        return false;
    tcp.length = make_tcp_header(tcp.words, syn, offer, timestamp);
    return cookie_write_frame(frame, syn, offer, &tcp);
}
