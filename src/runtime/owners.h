/* SPDX-License-Identifier: MIT */
/*
 * Every flow belongs to one worker. The choice is fixed at the start, so a connection is found
 * again whatever becomes of the NIC's queues, key and table.
 */
#pragma once

#include "host/device.h"

struct owners {
    unsigned workers;
    /* Queue first_queue + i belongs to worker i modulo their number. */
    unsigned first_queue;
    unsigned queue_count;
    bool follows_rss;
    struct flow_hash_key key; /* for the flows that RSS brings to none of these queues */
    struct rss rss;
};

/* With the other fields set: follows `rss`, unless that would leave a worker without flows. */
void owners_follow_rss(struct owners *owners);

unsigned owners_find(const struct owners *owners, const struct flow *flow);

/* Whether the worker owns the flow and, as far as is known, gets its frames without a detour. */
bool owners_is_direct(const struct owners *owners, const struct flow *flow, unsigned worker);
