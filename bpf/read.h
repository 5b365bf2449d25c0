/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reading headers out of a frame, within its bounds. */
#pragma once

#include "packet.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ipv6.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum {
    FRAGMENT_UNIT = 8,
    IPV4_MORE_FRAGMENTS = 0x2000,  /* RFC 791 §3.1 */
    IPV4_FRAGMENT_OFFSET = 0x1fff, /* RFC 791 §3.1 */
    IPV6_FRAGMENT_OFFSET = 0xfff8, /* RFC 8200 §4.5 */
};

struct ports {
    __be16 source;
    __be16 destination;
} __attribute__((aligned(4)));

typedef __u32 aliasing_word __attribute__((may_alias));

/*
 * Copies a header of whole words out of the frame, or returns false if the frame ends first.
 *
 * At an offset known to the compiler, which covers plain TCP and UDP, this comes down to loads of
 * the fields in use. Other offsets go through the helper: it reaches past the first buffer, and
 * the verifier allows no variable offset on a packet pointer without CAP_PERFMON.
 */
static __always_inline bool read_header(struct xdp_md *frame, __u32 offset, void *header,
                                        __u32 size)
{
    if (!__builtin_constant_p(offset)) {
        /* Without CAP_PERFMON, some verifiers do not count what a helper wrote as initialised. */
        __builtin_memset(header, 0, size);
        return bpf_xdp_load_bytes(frame, offset, header, size) == 0;
    }

    const char *start = (const char *)(long)frame->data + offset;
    const char *end = (const char *)(long)frame->data_end;
    if (start + size > end)
        return false;
        /* By words, since clang would make byte loads of a memcpy. */
#pragma unroll
    for (__u32 i = 0; i < size / 4; i++)
        ((aliasing_word *)header)[i] = ((const aliasing_word *)start)[i];
    return true;
}

/* Linux cuts a first fragment to whole units, and takes the bytes in that place from the next. */
static __always_inline __u32 ipv4_bytes_kept(const struct packet *packet, __u32 header, __u32 total)
{
    const bool is_cut = packet->traits & TRAIT_FIRST_FRAGMENT && total > header;
    return is_cut ? total - (total - header) % FRAGMENT_UNIT : total;
}

/*
 * Where the IP packet ends by its own account. What follows is padding, which its receiver never
 * reads. Linux takes a length of 0 as the rest of the frame, for jumbograms and large offloads.
 */
static __always_inline __u32 end_of_ip(struct xdp_md *frame, const struct packet *packet)
{
    const __u32 offset = packet->network_offset;
    struct {
        __u8 version_and_words;
        __u8 before;
        __be16 ipv4_total;
        __be16 ipv6_payload;
        __be16 after;
    } ip __attribute__((aligned(4)));

    if (!(offset == ETH_HLEN ? read_header(frame, ETH_HLEN, &ip, sizeof(ip))
                             : read_header(frame, offset, &ip, sizeof(ip))))
        return packet->length;
    if (packet->destination.ip_version == 4)
        return ip.ipv4_total ? offset + ipv4_bytes_kept(packet, (ip.version_and_words & 0xf) * 4,
                                                        bpf_ntohs(ip.ipv4_total))
                             : packet->length;
    return ip.ipv6_payload ? offset + sizeof(struct ipv6hdr) + bpf_ntohs(ip.ipv6_payload)
                           : packet->length;
}
