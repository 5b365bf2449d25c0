/* SPDX-License-Identifier: MIT */
/* The subnets and gateways of an interface, and of the bridges, bonds and VLANs on top of it. */
#ifndef PILLION_BLOCK_SURROUNDINGS_H
#define PILLION_BLOCK_SURROUNDINGS_H

#include "host/prefix.h"

enum {
    MAX_LANDMARKS = 256
};

struct landmark {
    struct prefix prefix;
    bool is_gateway;
};

struct surroundings {
    unsigned count;
    struct landmark landmarks[MAX_LANDMARKS];
};

/* 0 or a negative errno value. */
int surroundings_read(struct surroundings *surroundings, int ifindex);

#endif
