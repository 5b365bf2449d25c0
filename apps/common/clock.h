/* SPDX-License-Identifier: MIT */
/* Times and durations, in nanoseconds. */
#ifndef COMMON_CLOCK_H
#define COMMON_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline int64_t earlier(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

/* A time-out in the given unit, rounded up so that no wait ends early; -1 for NEVER. */
static inline int64_t timeout_until(int64_t deadline, int64_t now, int64_t unit)
{
    if (deadline == NEVER)
        return -1;
    return deadline > now ? (deadline - now + unit - 1) / unit : 0;
}

#endif
