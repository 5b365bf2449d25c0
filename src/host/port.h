/* SPDX-License-Identifier: MIT */
/* Ports are reserved by binding real sockets, so that Linux's conflicts apply both ways. */
#pragma once

#include "wire/address.h"

#include <sys/socket.h>

struct endpoint {
    struct ip_address address;
    uint16_t port;
};

int endpoint_from_sockaddr(struct endpoint *endpoint, const struct sockaddr *address,
                           socklen_t length);
/* The interface that a whole link-local address names, or else `by_default`. */
int sockaddr_scope(const struct sockaddr *address, int by_default);
/* `ifindex` becomes the scope of a link-local address. Returns the length. */
socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, int ifindex,
                               struct sockaddr_storage *address);

enum port_claim {
    PORT_FOR_CLIENTS,
    PORT_FOR_A_SERVER, /* old connections may linger on it */
    PORT_FOR_SERVERS,  /* and others of this user that ask for the same may listen on it */
};

/*
 * Returns a bound, non-blocking socket, or a negative errno value. Port 0 is replaced by the one
 * that the kernel chose.
 */
int port_reserve(struct endpoint *endpoint, int ifindex, enum port_claim claim);

/* A bound socket that is only kept. At most one field is in use. */
struct port_hold {
    void *mapping;
    int socket;
};

/* How many more holds of each kind the process can spare. */
struct port_budget {
    uint32_t mappings;
    uint32_t descriptors;
};

/* Reserves a port as port_reserve does, and where it can without keeping a descriptor. */
int port_hold(struct port_hold *hold, struct port_budget *budget, struct endpoint *endpoint,
              bool for_server);
/* Safe after a failure too. */
void port_let_go(struct port_hold *hold, struct port_budget *budget);
