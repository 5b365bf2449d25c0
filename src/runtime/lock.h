/* SPDX-License-Identifier: MIT */
/*
 * A lock in one word of memory. Uncontended, it costs two atomic instructions and no call. It uses
 * the shared kind of futex, so that it also works in memory that processes share.
 */
#pragma once

#include "wire/bytes.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LOCK_FREE,
    LOCK_HELD,
    LOCK_WANTED
};

struct lock {
    atomic_uint state;
};

static inline bool lock_try(struct lock *lock)
{
    unsigned expected = LOCK_FREE;
    return atomic_compare_exchange_strong_explicit(&lock->state, &expected, LOCK_HELD,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline void lock_take(struct lock *lock)
{
    if (likely(lock_try(lock)))
        return;
    while (atomic_exchange_explicit(&lock->state, LOCK_WANTED, memory_order_acquire) != LOCK_FREE)
        syscall(SYS_futex, &lock->state, FUTEX_WAIT, LOCK_WANTED, NULL);
}

static inline void lock_release(struct lock *lock)
{
    if (unlikely(atomic_exchange_explicit(&lock->state, LOCK_FREE, memory_order_release) ==
                 LOCK_WANTED))
        syscall(SYS_futex, &lock->state, FUTEX_WAKE, 1);
}

/* For a holder that runs long: wakes a waiter, if there is one, and competes with it. */
static inline void lock_share(struct lock *lock)
{
    if (unlikely(atomic_load_explicit(&lock->state, memory_order_relaxed) == LOCK_WANTED)) {
        lock_release(lock);
        syscall(SYS_sched_yield);
        lock_take(lock);
    }
}
