/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Answers the SYNs of a flooded port with cookies (RFC 4987 §3.6). Whatever is unusual is left to
 * the worker. The code is in every pipeline, so it is cut into global functions, which the verifier
 * walks once each.
 */
#pragma once

#include "cookie_reply.h"
#include "linux_connection.h"
#include "packet.h"
#include "relay.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, LAYOUT_SEATS);
    __type(key, __u32);
    __type(value, struct cookie_terms);
} cookies SEC(".maps");

enum {
    COOKIE_SACK_BIT = 1 << 7,
    COOKIE_SCALE_SHIFT = 3,
    TCP_FIN = 0x01,
    TCP_RST = 0x04,
};

/* 1 if `value` is at least `least`, without a branch for the verifier to follow. */
static __always_inline __u32 reaches(__u32 value, const __u32 least)
{
    __u32 difference = least - 1 - value;
    asm volatile("" : "+r"(difference));
    return difference >> 31;
}

int cookie_option_bits(struct syn *syn);

/* The low byte of a cookie, as src/tcp/cookie.c lays it out. */
__noinline int cookie_option_bits(struct syn *syn)
{
    if (!syn)
        return 0;
    const __u32 mss = syn->mss ? syn->mss : syn->is_ipv4 ? 536 : 1220;
    const __u32 step = reaches(mss, 536) + reaches(mss, 1220) + reaches(mss, 1340) +
                       reaches(mss, 1400) + reaches(mss, 1440) + reaches(mss, 1460) +
                       reaches(mss, 8940);
    return (int)(step | syn->scale << COOKIE_SCALE_SHIFT | syn->permits_sack * COOKIE_SACK_BIT);
}

/* A bridge floods, and a veth filters nothing. */
static __always_inline bool is_from_one_to_us(struct xdp_md *frame,
                                              const struct cookie_terms *terms)
{
    const __u16 *to = frame_at(frame, 0), *ours = (const __u16 *)terms->mac;
    const __u8 *from = (const __u8 *)to + ETH_ALEN;
    return frame_reaches(frame, from + 1) &&
           !((to[0] ^ ours[0]) | (to[1] ^ ours[1]) | (to[2] ^ ours[2]) | (*from & 1));
}

static __always_inline bool read_syn(struct xdp_md *frame, struct syn *syn,
                                     const struct cookie_terms *terms)
{
    if (!is_from_one_to_us(frame, terms))
        return false;
    const __u32 length = syn->is_ipv4 ? cookie_read_ipv4(frame, syn) : cookie_read_ipv6(frame, syn);
    return cookie_read_tcp(frame, syn, length, terms->trusts_unfinished_checksums) &&
           (syn->next_option == syn->end || cookie_read_options(frame, syn));
}

int cookie_answer(struct xdp_md *frame, __u32 seat, __u32 is_ipv4);

/* False if the frame is as it was, and for the worker to judge. */
__noinline int cookie_answer(struct xdp_md *frame, __u32 seat, __u32 is_ipv4)
{
    struct cookie_terms *terms = bpf_map_lookup_elem(&cookies, &seat);
    struct syn syn;

    if (!terms)
        return false;
    const __u32 leave = terms->leave;
    if (leave == COOKIE_LEAVE_NONE)
        return false;
    /* A stopped program, and a clock that was set either way, both fail this. */
    const __u64 now = bpf_ktime_get_tai_ns() / 1000 + terms->clock_offset;
    if (terms->lease_end - now > COOKIE_LEASE_US)
        return false;
    __builtin_memset(&syn, 0, sizeof(syn));
    syn.is_ipv4 = is_ipv4;
    if (!read_syn(frame, &syn, terms))
        return false;
    if (leave == COOKIE_LEAVE_TRIAL) {
        terms->leave = COOKIE_LEAVE_NONE;
        if (relay(frame, seat) != REASON_RELAYED)
            return false;
    }

    const __u8 number = terms->offer_of_port[syn.flow.local_port];
    const struct cookie_offer *offer = &terms->offers[number];
    const __u64 *key = terms->keys[now >> COOKIE_PERIOD_BITS & 1];
    syn.flow.option_bits = cookie_option_bits(&syn);
    const __u32 cookie =
        (cookie_hash(&syn.flow, key[0], key[1], true) & ~0xffU) | syn.flow.option_bits;
    __u32 timestamp = now / 1000;
    syn.has_timestamp &= offer->timestamps;
    if (syn.has_timestamp)
        timestamp +=
            cookie_hash(&syn.flow, terms->timestamp_key[0], terms->timestamp_key[1], false);
    if (!cookie_reply(frame, &syn, offer, cookie, timestamp))
        return false;
    __sync_fetch_and_add(&terms->answered[bpf_get_smp_processor_id() % COOKIE_STRIPES][number], 1);
    return true;
}

int cookie_is_plain_syn(struct xdp_md *frame, const struct packet *packet);

/* Short enough for one buffer, behind a plain IP header, and with no flag that makes it something
 * else. */
__noinline int cookie_is_plain_syn(struct xdp_md *frame, const struct packet *packet)
{
    if (!packet)
        return false;
    const __u8 *start = (const __u8 *)(long)frame->data;
    const __u8 *end = (const __u8 *)(long)frame->data_end;
    const __u32 over_ipv4 = ETH_HLEN + sizeof(struct iphdr);
    const __u32 over_ipv6 = ETH_HLEN + sizeof(struct ipv6hdr);
    __u8 flags = 0;

    if (packet->destination.ip_version == 4) {
        if (packet->transport_offset == over_ipv4 && start + over_ipv4 + TCP_FLAGS_OFFSET < end)
            flags = start[over_ipv4 + TCP_FLAGS_OFFSET];
    } else if (packet->transport_offset == over_ipv6 &&
               start + over_ipv6 + TCP_FLAGS_OFFSET < end) {
        flags = start[over_ipv6 + TCP_FLAGS_OFFSET];
    }
    return (flags & (TCP_SYN | TCP_ACK | TCP_RST | TCP_FIN)) == TCP_SYN &&
           packet->length <= ETH_FRAME_LEN;
}
