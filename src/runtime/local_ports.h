/* SPDX-License-Identifier: MIT */
/*
 * Local ports of outgoing connections. The stack reserves and steers each, and all workers may use
 * all. A worker takes a lease on those that it uses, and a port goes back to Linux with its last.
 */
#pragma once

#include "host/ephemeral.h"

#include <stdatomic.h>

struct pillion;
struct pillion_worker;

enum {
    MAX_PORTS = 65536
};

struct local_port {
    struct port_hold hold;
    uint16_t leases; /* 0 unless it is reserved */
    uint16_t place;  /* in the rotation */
    bool rotates;    /* not if the program named it, or listens on it */
    bool is_shared;  /* held so that a listener can bind it too */
};

/* Guarded by the stack's lock. Workers read the rotation without it, and then check their lease. */
struct local_ports {
    atomic_uint rotation_size;
    atomic_ushort rotation[MAX_PORTS];
    struct local_port by_number[MAX_PORTS];
    struct ip_address wildcard;
    struct port_budget budget;
    struct ephemeral_ports range;
    bool warned_of_share;
    bool warned_of_end;
};

/* local_ports.c. The memory must be zeroed. These two need no lock. */
void local_ports_init(struct local_ports *ports, uint64_t random);
void local_ports_close(struct local_ports *ports);
/* These need the stack's lock. */
/* Leases that port, and reserves it first if it must. */
int local_ports_lease(struct pillion *stack, uint16_t port);
/* Leases a new port of the range for which `suits` holds, and returns it; or 0. */
uint16_t local_ports_lease_new(struct pillion *stack, bool thorough,
                               bool (*suits)(const void *context, uint16_t port),
                               const void *context);
void local_ports_end_lease(struct pillion *stack, uint16_t port);
bool local_ports_steer(const struct local_ports *ports, const struct endpoint *endpoint);
/* If that port is one of these, lets a listener bind it too. */
void local_ports_admit_listener(struct pillion *stack, uint16_t port);
/* Shuts other programs' listeners out of it again. */
void local_ports_after_listeners(struct pillion *stack, uint16_t port);

/* A worker's part. */
struct port_leases {
    struct tcp_port_use *use;
    uint8_t *states; /* by port */
    uint32_t count;
    /* It takes turns through the start of the rotation, so that after a burst the rest fall idle.
     */
    uint32_t span;
    uint32_t cursor;
    uint32_t sweep_cursor;
    uint64_t sweep_due;
    /* Searches that have failed pause until these times. */
    uint64_t quick_search_due;
    uint64_t thorough_search_due;
};

/* port_leases.c. These need the worker's lock. */
bool port_leases_init(struct pillion_worker *worker);
/* Returns the handle of a new connection. A local port of 0 is chosen. */
int port_leases_connect(struct pillion_worker *worker, struct flow flow);
/* One of the worker's chores: ends the leases that have been idle for a while. */
void port_leases_sweep(struct pillion_worker *worker);
/* When that next has work, or NEVER. */
uint64_t port_leases_deadline(const struct pillion_worker *worker);
