/* SPDX-License-Identifier: MIT */
/* Sends frames through Linux's IP layer, for routes that AF_XDP cannot serve. */
#pragma once

#include "wire/segment.h"

/* Raw sockets, which must be opened while the process may. -1 for a family that Linux lacks. */
struct detour {
    int v4;
    int v6;
};

/* Close it even after a failure. */
int detour_open(struct detour *detour);
void detour_close(struct detour *detour);

/*
 * Sends a frame that segment_write made out of that interface. A raw socket's route takes no
 * account of ports, so the caller names the next hop; with NULL, Linux chooses. False if refused.
 */
bool detour_send(const struct detour *detour, const uint8_t *frame, int ifindex,
                 const struct ip_address *next_hop);
