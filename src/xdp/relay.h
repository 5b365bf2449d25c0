/* SPDX-License-Identifier: MIT */
/* The reader of the ring into which XDP copies our frames from queues that are not ours. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct relay {
    int ring; /* readable while it holds frames */
    /* Positions in bytes, in the kernel's pages. */
    atomic_ulong *read;
    atomic_ulong *written;
    const uint8_t *records; /* mapped twice in a row, so none wraps */
};

int relay_open(struct relay *relay);
/* Does nothing to a zeroed one. */
void relay_close(struct relay *relay);

/* The oldest frame, valid until relay_pop; or NULL. One thread at a time reads. */
const uint8_t *relay_first(const struct relay *relay, uint32_t *length);
void relay_pop(const struct relay *relay);

static inline bool relay_is_empty(const struct relay *relay)
{
    return atomic_load(relay->written) == atomic_load_explicit(relay->read, memory_order_relaxed);
}
