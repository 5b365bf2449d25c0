/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A frame's length in all its buffers. */
#pragma once

#include "constants.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ipv6.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

/*
 * Where returns are guarded against speculation, the helper costs more than parser and blocklist
 * together. So a first buffer of standard size that holds its whole IP packet is taken for the
 * frame. Drivers fill more than that before they start a second, unless they split off headers;
 * then only padding behind a packet without payload can be missed.
 */
static __always_inline __u32 frame_length(struct xdp_md *frame)
{
    const char *start = (const char *)(long)frame->data;
    const char *end = (const char *)(long)frame->data_end;
    /* The first of the IP header, with the EtherType before them. */
    const __be16 *words = (const void *)(start + ETH_HLEN);

    if (can_subtract_pointers && __builtin_expect((const char *)(words + 3) <= end, true)) {
        const __u32 first = end - start;
        __u32 stated = 0;

        if (__builtin_expect(words[-1] == bpf_htons(ETH_P_IP), true)) {
            stated = bpf_ntohs(words[1]);
        } else if (words[-1] == bpf_htons(ETH_P_IPV6) && words[2]) {
            stated = bpf_ntohs(words[2]) + sizeof(struct ipv6hdr);
        }
        /* A length of 0 stands for the rest of the frame. */
        if (__builtin_expect(stated - 1 < first - ETH_HLEN && first <= ETH_FRAME_LEN, true))
            return first;
    }
    return bpf_xdp_get_buff_len(frame);
}
