/* SPDX-License-Identifier: MIT */
/* A program's counters, and their report as JSON together with the stack's. */
#ifndef COMMON_COUNTERS_H
#define COMMON_COUNTERS_H

#include <pillion.h>
#include <stdatomic.h>
#include <stdbool.h>

/* One thread counts, and any may read. That needs no locked instruction. */
struct counter {
    _Atomic uint64_t value;
};

static inline uint64_t counter_read(const struct counter *counter)
{
    return atomic_load_explicit(&counter->value, memory_order_relaxed);
}

static inline void counter_add(struct counter *counter, uint64_t amount)
{
    atomic_store_explicit(&counter->value, counter_read(counter) + amount, memory_order_relaxed);
}

/* Whether counters_write could replace the file, if there is a path. It logs why not. */
bool counters_check_path(const char *path);

/* Replaces the file atomically, or prints to standard error if the path is NULL. Logs a failure. */
bool counters_write(const char *path, struct pillion *stack, const struct pillion_counter *own,
                    int own_count);

#endif
