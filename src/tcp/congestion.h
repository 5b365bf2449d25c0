/* SPDX-License-Identifier: MIT */
/* The congestion window of RFC 5681, in bytes. Detecting loss is recovery.c's job. */
#pragma once

#include <stdint.h>

struct congestion {
    uint32_t window;
    uint32_t threshold;
    uint32_t acked; /* towards the next step in congestion avoidance */
};

void congestion_init(struct congestion *state, uint32_t mss);
void congestion_on_ack(struct congestion *state, uint32_t mss, uint32_t acked);
void congestion_on_loss(struct congestion *state, uint32_t mss, uint32_t in_flight);
void congestion_on_recovered(struct congestion *state, uint32_t mss, uint32_t in_flight);
void congestion_on_timeout(struct congestion *state, uint32_t mss);
void congestion_on_idle(struct congestion *state, uint32_t mss);
