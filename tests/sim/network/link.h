/* SPDX-License-Identifier: MIT */
/* One direction of the simulated link. */
#pragma once

#include "network/plan.h"

struct flying_frame {
    uint64_t arrival;
    uint64_t serial; /* keeps frames that arrive together in order */
    uint8_t *data;
    uint32_t length;
};

struct one_way_link {
    const struct link_plan *plan;
    struct random *random;
    struct flying_frame *heap;
    size_t count;
    size_t capacity;
    uint64_t frames_sent;
    uint64_t busy_until_ns;
    unsigned burst_left;
};

/* May alter the frame. */
void link_send(struct one_way_link *link, uint64_t now, uint8_t *frame, uint32_t length);
/* Or NEVER. */
uint64_t link_next_arrival(const struct one_way_link *link);
/* The caller frees its data. */
struct flying_frame link_take(struct one_way_link *link);
/* Of an empty link. */
void link_free(struct one_way_link *link);
