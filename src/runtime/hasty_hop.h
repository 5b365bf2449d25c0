/* SPDX-License-Identifier: MIT */
/* A worker's next hops for answers to what may be forged: one for each span of addresses. */
#pragma once

#include "host/paths.h"
#include "tcp/allowance.h"

enum {
    HASTY_HOPS = 256
};

struct hasty_hops {
    struct allowance lookups;
    uint32_t lookups_a_second;
    struct hasty_hop {
        struct route_key class;
        uint32_t generation; /* of the paths */
        uint32_t hint;       /* 0 if there is no route */
    } by_class[HASTY_HOPS];
};
