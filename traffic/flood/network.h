/* SPDX-License-Identifier: MIT */
/* The addresses that a flood may use: 198.18.0.0/15 (RFC 2544) and fd00::/8 (RFC 4193). */
#pragma once

#include <stdint.h>

struct network {
    uint8_t bytes[16];
    uint32_t size; /* 4 or 16 */
    uint32_t prefix_length;
};

/* Takes ADDRESS[/LENGTH]. Wrong usage unless all of it is inside those two. */
struct network network_parse(const char *option, const char *text);

/* Writes one of the network's addresses. `random` chooses up to its last 64 bits. */
void network_pick(const struct network *network, uint64_t random, uint8_t *address);
