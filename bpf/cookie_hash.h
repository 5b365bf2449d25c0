/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The two hashes in a SYN-ACK, bit for bit those of src/tcp/cookie.c and stack.c. */
#pragma once

#include <linux/types.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

/* In memory as the core's struct flow, and then what else a cookie signs. */
union signed_part {
    struct {
        __be32 local[4];
        __be32 remote[4];
        __u16 local_port;
        __u16 remote_port;
        __u32 peer_seq;
        __u32 option_bits;
    };
    __u64 words[6];
};

struct sip {
    __u64 v[4];
};

static __always_inline __u64 rotated(__u64 value, const int bits)
{
    return value << bits | value >> (64 - bits);
}

static __always_inline void sip_half_round(__u64 *a, __u64 *b, __u64 *c, __u64 *d, const int b_bits,
                                           const int d_bits)
{
    *a += *b;
    *c += *d;
    *b = rotated(*b, b_bits) ^ *a;
    *d = rotated(*d, d_bits) ^ *c;
    *a = rotated(*a, 32);
}

/* Two rounds. In line, since a call costs as much as they do. */
static __always_inline void sip_step(struct sip *state, __u64 before, __u64 after)
{
    __u64 v0 = state->v[0], v1 = state->v[1], v2 = state->v[2], v3 = state->v[3] ^ before;
#pragma unroll
    for (int round = 0; round < 2; round++) {
        sip_half_round(&v0, &v1, &v2, &v3, 13, 16);
        sip_half_round(&v2, &v1, &v0, &v3, 17, 21);
    }
    *state = (struct sip){{v0 ^ before, v1, v2 ^ after, v3}};
}

static __always_inline __u64 little_endian(__u64 word)
{
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? word : __builtin_bswap64(word);
}

int cookie_hash(const union signed_part *part, __u64 key_0, __u64 key_1, __u32 is_cookie);

/* Of SipHash-2-4: for a cookie the low half, over all; else the high half, over the flow alone. */
__noinline int cookie_hash(const union signed_part *part, __u64 key_0, __u64 key_1, __u32 is_cookie)
{
    struct sip state = {{key_0 ^ 0x736f6d6570736575, key_1 ^ 0x646f72616e646f6d,
                         key_0 ^ 0x6c7967656e657261, key_1 ^ 0x7465646279746573}};
    if (!part)
        return 0;
#pragma unroll
    for (int i = 0; i < 4; i++)
        sip_step(&state, little_endian(part->words[i]), 0);
    /* Both end in half a word, and then comes their length. */
    __u64 last = (__u32)little_endian(part->words[4]) | 36ULL << 56;
    if (is_cookie) {
        sip_step(&state, little_endian(part->words[4]), 0);
        last = (__u32)little_endian(part->words[5]) | 44ULL << 56;
    }
    sip_step(&state, last, 0xff);
    sip_step(&state, 0, 0);
    sip_step(&state, 0, 0);
    const __u64 hash = state.v[0] ^ state.v[1] ^ state.v[2] ^ state.v[3];
    return (int)(is_cookie ? hash : hash >> 32);
}
