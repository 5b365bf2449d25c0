/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reads a plain SYN, and is at least as strict as src/wire/parse.c. */
#pragma once

#include "bounds.h"
#include "cookie_hash.h"
#include "read.h"

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>

enum {
    SYN_MAX_OPTIONS = 40,
    SYN_USUAL_OPTION_WORDS = 5,
    /* RFC 9293 §3.2, RFC 7323 §2.2 and §3.2, RFC 2018 §2 */
    SYN_KIND_END = 0,
    SYN_KIND_NOP = 1,
    SYN_KIND_MSS = 2,
    SYN_KIND_SCALE = 3,
    SYN_KIND_SACK = 4,
    SYN_KIND_TIMESTAMPS = 8,
    SYN_MAX_SCALE = 14,
    SYN_NO_SCALE = 15,
    /* Options as Linux aligns them in words, without their values. */
    WORD_MSS = 0x02040000,
    WORD_SCALE = 0x01030300,
    WORD_SACK = 0x01010402,
    WORD_TIMESTAMPS = 0x0101080a,
    WORD_SACK_AND_TIMESTAMPS = 0x0402080a,
};

struct syn {
    union signed_part flow;
    __u32 timestamp;
    __u16 pseudo_sum; /* of the addresses and the protocol */
    __u16 mss;        /* 0 for none */
    __u8 scale;
    __u8 permits_sack;
    __u8 has_timestamp;
    __u8 is_ipv4;
    /* Offsets in the frame, while the options are read. */
    __u8 next_option;
    __u8 end;
};

static __always_inline __u32 ip_size_of(const struct syn *syn)
{
    return syn->is_ipv4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
}

/* Helpers that copy cost more than all the rest, so frames are read and written in place. */
static __always_inline void *frame_at(const struct xdp_md *frame, __u32 offset)
{
    return (__u8 *)(long)frame->data + offset;
}

static __always_inline bool frame_reaches(const struct xdp_md *frame, const void *end)
{
    return end <= (const void *)(long)frame->data_end;
}

/* RFC 1071 */
static __always_inline __u32 folded(__u64 sum)
{
    sum = (sum >> 32) + (__u32)sum;
    sum = (sum >> 16) + (__u16)sum;
    sum = (sum >> 16) + (__u16)sum;
    return (__u16)((sum >> 16) + sum);
}

static __always_inline __u64 sum_of(const void *words, const int count)
{
    __u64 sum = 0;
#pragma unroll
    for (int i = 0; i < count; i++)
        sum += ((const aliasing_word *)words)[i];
    return sum;
}

static __always_inline bool is_unicast_ipv4(__be32 address)
{
    const __u32 first = bpf_ntohl(address) >> 24;
    return first != 0 && first != 127 && first >> 4 != 0xe && address != 0xffffffff;
}

/* All of ::/64 is left to the worker: it holds the unspecified, loopback and mapped addresses. */
static __always_inline bool is_unicast_ipv6(const __be32 address[4])
{
    return bpf_ntohl(address[0]) >> 24 != 0xff && (address[0] | address[1]);
}

int cookie_read_ipv4(struct xdp_md *frame, struct syn *syn);
int cookie_read_ipv6(struct xdp_md *frame, struct syn *syn);

/* These two give the length of the TCP segment, or 0. */
__noinline int cookie_read_ipv4(struct xdp_md *frame, struct syn *syn)
{
    struct iphdr ip;
    if (!syn || !read_header(frame, ETH_HLEN, &ip, sizeof(ip)) ||
        folded(sum_of(&ip, sizeof(ip) / 4)) != 0xffff || !is_unicast_ipv4(ip.saddr) ||
        !is_unicast_ipv4(ip.daddr) || ip.saddr == ip.daddr)
        return 0;
    syn->flow.local[2] = syn->flow.remote[2] = bpf_htonl(0xffff);
    syn->flow.local[3] = ip.daddr;
    syn->flow.remote[3] = ip.saddr;
    syn->pseudo_sum = folded((__u64)ip.saddr + ip.daddr + bpf_htons(IPPROTO_TCP));
    return bpf_ntohs(ip.tot_len) - (int)sizeof(ip);
}

__noinline int cookie_read_ipv6(struct xdp_md *frame, struct syn *syn)
{
    struct ipv6hdr ip;
    __u32 difference = 0;
    if (!syn || !read_header(frame, ETH_HLEN, &ip, sizeof(ip)))
        return 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        syn->flow.local[i] = ip.daddr.in6_u.u6_addr32[i];
        syn->flow.remote[i] = ip.saddr.in6_u.u6_addr32[i];
        difference |= syn->flow.local[i] ^ syn->flow.remote[i];
    }
    if (!difference || !is_unicast_ipv6(syn->flow.local) || !is_unicast_ipv6(syn->flow.remote))
        return 0;
    syn->pseudo_sum = folded(sum_of(&syn->flow, 8) + bpf_htons(IPPROTO_TCP));
    return bpf_ntohs(ip.payload_len);
}

static __always_inline void take_scale(struct syn *syn, __u8 scale)
{
    syn->scale = scale < SYN_MAX_SCALE ? scale : SYN_MAX_SCALE;
}

enum option_result {
    OPTION_READ,
    OPTION_NONE_LEFT,
    OPTION_MALFORMED,
};

int cookie_read_option(struct xdp_md *frame, struct syn *syn);

/* Global, so that its branches do not multiply in the caller's loop. Gives enum option_result. */
__noinline int cookie_read_option(struct xdp_md *frame, struct syn *syn)
{
    struct {
        __u8 kind;
        __u8 size;
        union {
            __u8 scale;
            __be16 halves[3];
        };
    } option __attribute__((aligned(8))) = {0};

    if (!syn || syn->next_option >= syn->end)
        return OPTION_NONE_LEFT;
    const __u32 left = syn->end - syn->next_option;
    if (bpf_xdp_load_bytes(frame, syn->next_option, &option, bounded_length(left, sizeof(option))))
        return OPTION_MALFORMED;
    if (option.kind == SYN_KIND_END)
        return OPTION_NONE_LEFT;
    if (option.kind == SYN_KIND_NOP)
        option.size = 1;
    else if (option.size < 2 || option.size > left)
        return OPTION_MALFORMED;

    if (option.kind == SYN_KIND_MSS && option.size == 4) {
        syn->mss = bpf_ntohs(option.halves[0]);
    } else if (option.kind == SYN_KIND_SCALE && option.size == 3) {
        take_scale(syn, option.scale);
    } else if (option.kind == SYN_KIND_SACK && option.size == 2) {
        syn->permits_sack = true;
    } else if (option.kind == SYN_KIND_TIMESTAMPS && option.size == 10) {
        syn->has_timestamp = true;
        syn->timestamp = (__u32)bpf_ntohs(option.halves[0]) << 16 | bpf_ntohs(option.halves[1]);
    }
    syn->next_option += option.size;
    return syn->next_option < syn->end ? OPTION_READ : OPTION_NONE_LEFT;
}

int cookie_read_options(struct xdp_md *frame, struct syn *syn);

__noinline int cookie_read_options(struct xdp_md *frame, struct syn *syn)
{
    int result = OPTION_READ;
#pragma nounroll
    for (int i = 0; i < SYN_MAX_OPTIONS && result == OPTION_READ; i++)
        result = cookie_read_option(frame, syn);
    return result == OPTION_NONE_LEFT;
}

/* Those of a Linux client, which floods imitate, need no search. */
static __always_inline void take_usual_options(struct syn *syn, const aliasing_word *options)
{
    const __u32 first = bpf_ntohl(options[0]), last = bpf_ntohl(options[4]);
    if (first >> 16 != WORD_MSS >> 16 || options[1] != bpf_htonl(WORD_SACK_AND_TIMESTAMPS) ||
        last >> 8 != WORD_SCALE >> 8)
        return;
    syn->mss = (__u16)first;
    syn->permits_sack = syn->has_timestamp = true;
    syn->timestamp = bpf_ntohl(options[2]);
    take_scale(syn, (__u8)last);
    syn->next_option += 4 * SYN_USUAL_OPTION_WORDS;
}

int cookie_read_tcp(struct xdp_md *frame, struct syn *syn, __u32 length, __u32 trusts_unfinished);

/*
 * The parser has found TCP right behind a plain IP header, and the caller has checked the flags.
 * False if the segment has data, or is not sound. It may leave options unread.
 */
__noinline int cookie_read_tcp(struct xdp_md *frame, struct syn *syn, __u32 length,
                               __u32 trusts_unfinished)
{
    if (!syn)
        return false;
    const __u32 start = ETH_HLEN + ip_size_of(syn);
    const struct tcphdr *tcp = frame_at(frame, start);
    const aliasing_word *options = (const aliasing_word *)(tcp + 1);
    if (!frame_reaches(frame, options) || length < sizeof(*tcp) || tcp->doff * 4U != length ||
        tcp->source == 0)
        return false;

    syn->flow.local_port = bpf_ntohs(tcp->dest);
    syn->flow.remote_port = bpf_ntohs(tcp->source);
    syn->flow.peer_seq = bpf_ntohl(tcp->seq);
    syn->scale = SYN_NO_SCALE;
    syn->next_option = start + sizeof(*tcp);
    syn->end = start + length;

    const __u64 pseudo_sum = (__u64)syn->pseudo_sum + bpf_htons(length);
    __u64 sum = pseudo_sum + sum_of(tcp, sizeof(*tcp) / 4);
#pragma unroll
    for (__u32 i = 0; i < SYN_MAX_OPTIONS / 4 && sizeof(*tcp) + 4 * i < length; i++) {
        if (!frame_reaches(frame, &options[i + 1]))
            return false;
        sum += options[i];
        if (i + 1 == SYN_USUAL_OPTION_WORDS)
            take_usual_options(syn, options);
    }
    return folded(sum) == 0xffff || (trusts_unfinished && tcp->check == folded(pseudo_sum));
}
