/* SPDX-License-Identifier: MIT */
/* One action's rate. The interface passes all its traffic before and after each call. */
#ifndef PILLION_BENCH_MEASURE_H
#define PILLION_BENCH_MEASURE_H

#include "pillion/bench/programs.h"

/* A result as --json prints it, or NULL once a failure has been logged. */
json_t *measure(const struct programs *programs, enum action action, bool touches,
                int64_t duration);
/* The same for a pipeline, from its own counters. */
json_t *measure_pipeline(const struct meter *meter, int64_t duration);

#endif
