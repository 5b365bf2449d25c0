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
/* `ifindex` becomes the scope of a link-local address. Returns the length. */
socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, int ifindex,
                               struct sockaddr_storage *address);

/*
 * Returns a bound, non-blocking socket, or a negative errno value. Port 0 is replaced by the one
 * that the kernel chose. A server's port may be one on which old connections linger.
 */
int port_reserve(struct endpoint *endpoint, int ifindex, bool for_server);
