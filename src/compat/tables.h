/* SPDX-License-Identifier: MIT */
/* config/route.conf and config/arp.conf. Each call fails only once a notice has told why. */
#pragma once

#include "interfaces.h"
#include "settings.h"

enum {
    MAX_ROUTES = 64,
    MAX_NEIGHBOURS = 1024,
    MAC_LENGTH = 6
};

struct route {
    struct prefix prefix; /* of 0 bits: the address is the default gateway */
    bool left_to_linux;
};

struct neighbour {
    struct prefix prefix;
    uint8_t mac[MAC_LENGTH];
};

struct tables {
    unsigned route_count;
    unsigned neighbour_count;
    struct route routes[MAX_ROUTES];
    struct neighbour neighbours[MAX_NEIGHBOURS];
};

bool tables_read(struct tables *tables, const struct settings *settings);
bool tables_apply(const struct tables *tables, struct pillion *stack, const char *device);

bool tables_have_route(const struct tables *tables, in_addr_t destination);
