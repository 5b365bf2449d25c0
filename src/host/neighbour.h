/* SPDX-License-Identifier: MIT */
/* The kernel's neighbours. It resolves and checks them, but only if it hears that they are used. */
#pragma once

#include "host/netlink.h"
#include "wire/segment.h"

enum neighbour_state {
    NEIGHBOUR_ABSENT,
    NEIGHBOUR_RESOLVING,
    NEIGHBOUR_FAILED,
    NEIGHBOUR_STALE, /* usable, but the kernel checks it only once it is told of a use */
    NEIGHBOUR_VALID,
};

struct neighbour {
    struct ip_address address;
    uint8_t mac[MAC_SIZE];
    uint8_t state; /* enum neighbour_state */
};

/* Reads RTM_NEWNEIGH or RTM_DELNEIGH. False if it is not about an IP neighbour on the device. */
bool neighbour_parse(const struct nlmsghdr *message, int ifindex, struct neighbour *neighbour);

/*
 * Updates the MAC and the state, and has the kernel resolve or check the address if it must. False
 * if the kernel could not be made to.
 */
bool neighbour_use(struct netlink *netlink, int ifindex, struct neighbour *neighbour);
