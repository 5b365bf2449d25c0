/* SPDX-License-Identifier: MIT */
/* Segments that other workers received for this one: a ring of bytes, many writers, one reader. */
#pragma once

#include "runtime/lock.h"
#include "wire/segment.h"

enum {
    INBOX_SIZE = 2 * 1024 * 1024
};

struct inbox {
    struct lock writers;
    atomic_uint written;
    _Alignas(64) atomic_uint read;
    _Alignas(64) uint8_t bytes[INBOX_SIZE];
};

/* Copies the segment in. False if there is no room. */
bool inbox_put(struct inbox *inbox, const struct segment *segment);

/* The oldest segment, valid until inbox_pop; or NULL. */
const struct segment *inbox_first(struct inbox *inbox);
void inbox_pop(struct inbox *inbox);

/* Sequentially consistent, like the writers' store: see worker_may_sleep. */
static inline bool inbox_is_empty(struct inbox *inbox)
{
    return atomic_load(&inbox->written) == atomic_load_explicit(&inbox->read, memory_order_relaxed);
}
