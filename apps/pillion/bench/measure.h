/* SPDX-License-Identifier: MIT */
/* One action's rate. The interface passes all its traffic before and after each call. */
#ifndef PILLION_BENCH_MEASURE_H
#define PILLION_BENCH_MEASURE_H

#include "pillion/bench/programs.h"

enum {
    /* Fewer packets a second are a link's own chatter. */
    LEAST_TRAFFIC = 100
};

/* False if none has come in that many nanoseconds. */
bool measure_await_traffic(const struct programs *programs, int64_t patience);

/* A result as --json prints it, or NULL once a failure has been logged. */
json_t *measure(const struct programs *programs, enum action action, bool touches,
                int64_t duration);

#endif
