/* SPDX-License-Identifier: MIT */
/* The addresses that a flood uses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct network {
    uint8_t bytes[16];
    uint32_t size; /* 4 or 16 */
    uint32_t prefix_length;
};

/* Takes ADDRESS[/LENGTH]. */
struct network network_parse(const char *option, const char *text);

bool network_contains(const struct network *outer, const struct network *inner);

/* Whether all of it is inside 198.18.0.0/15 (RFC 2544) or fd00::/8 (RFC 4193). */
bool network_is_for_labs(const struct network *network);

/* Writes one of the network's addresses. `random` chooses up to its last 64 bits. */
void network_pick(const struct network *network, uint64_t random, uint8_t *address);
