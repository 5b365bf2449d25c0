/* SPDX-License-Identifier: MIT */
/* Prefixes of either family. An IPv6 one never holds an IPv4 address, however short it is. */
#pragma once

#include "wire/address.h"
#include "wire/bytes.h"

enum {
    ADDRESS_BITS = 128,
    V4_PREFIX_BITS = 96
};

struct prefix {
    struct ip_address address;
    uint8_t bits; /* of all 128 */
};

static inline bool ip_is_link_local_v6(const struct ip_address *address)
{
    return load_be16(address->bytes) >> 6 == 0xfe80 >> 6;
}

static inline unsigned ip_common_bits(const struct ip_address *a, const struct ip_address *b)
{
    for (unsigned i = 0; i < 4; i++)
        if (a->words[i] != b->words[i])
            return 32 * i + (unsigned)__builtin_clz(be32toh(a->words[i] ^ b->words[i]));
    return ADDRESS_BITS;
}

/* `bits` counts within the address's own family. */
static inline struct prefix prefix_of(const struct ip_address *address, unsigned bits)
{
    return (struct prefix){*address, (uint8_t)(bits + (ip_is_v4(address) ? V4_PREFIX_BITS : 0))};
}

static inline bool prefix_holds(const struct prefix *prefix, const struct ip_address *address)
{
    return ip_common_bits(&prefix->address, address) >= prefix->bits &&
           ip_is_v4(&prefix->address) == ip_is_v4(address);
}
