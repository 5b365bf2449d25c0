/* SPDX-License-Identifier: MIT */
/* The kernel's routes, asked for one flow at a time so that its own rules decide. */
#pragma once

#include "host/device.h"
#include "host/prefix.h"

/* What Linux's TCP tells the routing tables about a socket, but for its user. */
struct route_key {
    struct flow flow;
    uint8_t dscp;
};

enum route_kind {
    ROUTE_NONE, /* also a black hole, a prohibition or a broadcast address */
    ROUTE_LOCAL,
    ROUTE_ONE_PATH,
    ROUTE_SEVERAL_PATHS,
};

struct route {
    struct ip_address gateway; /* zero for addresses on the link */
    int ifindex;
    uint16_t mtu; /* these two are 0 unless the route sets them */
    uint16_t advertised_mss;
    uint8_t kind; /* enum route_kind */
    bool is_encapsulated;
};

/* The table's entry that matches. */
struct route route_match(struct netlink *netlink, const struct device *device,
                         const struct route_key *key, uid_t user);

/* The one path that the flow takes. A local address of zero has *source chosen. */
struct route route_choose(struct netlink *netlink, const struct device *device,
                          const struct route_key *key, uid_t user, struct ip_address *source);
