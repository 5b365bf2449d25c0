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
    uint8_t excluded[65536 / 8];
};

/* Reads ip_local_port_range and ip_local_reserved_ports. The memory must be zeroed. */
void ephemeral_ports_init(struct ephemeral_ports *ports, uint64_t random);

/* The next port of the lap, or 0 in place of one that is not ours to take. */
uint16_t ephemeral_ports_next(struct ephemeral_ports *ports);

/* Half of vm.max_map_count, and half of the descriptor limit. */
struct port_budget port_budget_read(void);
