/* SPDX-License-Identifier: MIT */
/* Addresses and prefixes as text. A parser gives NULL, or the cause of its refusal with a cure. */
#ifndef PILLION_BLOCK_PREFIX_TEXT_H
#define PILLION_BLOCK_PREFIX_TEXT_H

#include <arpa/inet.h>
#include <stddef.h>

#include "host/prefix.h"

enum {
    PREFIX_TEXT_SIZE = INET6_ADDRSTRLEN + 4
};

/* A cause follows the quoted text: "'1.2.3.04' has a leading zero, which ...". */
const char *address_parse(const char *text, size_t length, struct ip_address *address);

/* ADDRESS, ADDRESS/LENGTH or ADDRESS/NETMASK. Host bits are cleared, and mapped IPv4 is IPv4. */
const char *prefix_parse(const char *text, size_t length, struct prefix *prefix);

/* Always with its length. Returns `text`. */
const char *prefix_format(const struct prefix *prefix, char text[PREFIX_TEXT_SIZE]);

/* The prefix of that many of all 128 bits that holds the address. */
struct prefix prefix_around(const struct ip_address *address, unsigned bits);
struct ip_address prefix_last(const struct prefix *prefix);

static inline bool prefix_equal(const struct prefix *one, const struct prefix *other)
{
    return one->bits == other->bits && ip_equal(&one->address, &other->address);
}

static inline bool prefix_covers(const struct prefix *wide, const struct prefix *narrow)
{
    return wide->bits <= narrow->bits && prefix_holds(wide, &narrow->address);
}

/* IPv4 first, then by address and length. */
int prefix_compare(const struct prefix *one, const struct prefix *other);

#endif
