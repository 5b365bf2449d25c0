/* SPDX-License-Identifier: MIT */
/* Segments of our connections that reach Linux's TCP come back to worker 0 through its relay. */
#pragma once

#include "wire/segment.h"

struct pillion;

struct strays {
    struct catcher *catcher; /* NULL if it could not be loaded */
    bool has_warned;
};

/* Nothing else depends on these, so a failure is a warning. */
void strays_start(struct pillion *stack);
void strays_stop(struct pillion *stack);
/* These need the stack's lock. */
void strays_watch_listener(struct pillion *stack, int socket);
void strays_watch_port(struct pillion *stack, uint16_t port);
void strays_leave_port(struct pillion *stack, uint16_t port);

/* Whether a relayed frame is one. Its checksum may be unfinished, as GRO leaves it. */
static inline bool frame_is_stray(const struct piece *frame)
{
    static const uint8_t no_macs[2 * MAC_SIZE];
    return frame->length > sizeof(no_macs) && memcmp(frame->data, no_macs, sizeof(no_macs)) == 0;
}
