/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* SipHash-1-3 of whole words, so that no sender can choose where in a table it lands. */
#pragma once

#include "cookie_hash.h"

#include <linux/types.h>

#include <bpf/bpf_helpers.h>

static __always_inline void rule_hash_round(__u64 v[4])
{
    sip_half_round(&v[0], &v[1], &v[2], &v[3], 13, 16);
    sip_half_round(&v[2], &v[1], &v[0], &v[3], 17, 21);
}

static __always_inline __u64 rule_hash(__u64 key0, __u64 key1, const __u64 *words, const int count)
{
    __u64 v[4] = {key0 ^ 0x736f6d6570736575, key1 ^ 0x646f72616e646f6d, key0 ^ 0x6c7967656e657261,
                  key1 ^ 0x7465646279746573};

#pragma unroll
    for (int i = 0; i <= count; i++) {
        const __u64 word = i < count ? words[i] : (__u64)count * sizeof(*words) << 56;
        v[3] ^= word;
        rule_hash_round(v);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
#pragma unroll
    for (int i = 0; i < 3; i++)
        rule_hash_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
