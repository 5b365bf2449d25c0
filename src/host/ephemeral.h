/* SPDX-License-Identifier: MIT */
/*
 * Picks local ports for outgoing connections, from the kernel's own range. Binding to port 0 would
 * do that too, but searches all that are taken once half of the range is.
 */
#pragma once

#include "host/port.h"

struct ephemeral_ports {
    uint32_t first;
    uint32_t count;
    /* A random start and step that visit each port once a lap (RFC 6056 §3.3). */
    uint32_t cursor;
    uint32_t step;
    uint32_t left_in_first_lap;
    uint8_t excluded[65536 / 8];
};

/* Reads ip_local_port_range and ip_local_reserved_ports. The memory must be zeroed. */
void ephemeral_ports_init(struct ephemeral_ports *ports, uint64_t random);

/* Reserves a free port on the wildcard address, as port_reserve does. */
int ephemeral_ports_reserve(struct ephemeral_ports *ports, struct endpoint *endpoint);
