/* SPDX-License-Identifier: MIT */
/* What an XDP program counts over some time. Times are in nanoseconds. */
#ifndef PILLION_BENCH_SAMPLE_H
#define PILLION_BENCH_SAMPLE_H

#include <stdbool.h>
#include <stdint.h>

#include "layout.h"

enum {
    /* Fewer packets a second are a link's own chatter. */
    LEAST_TRAFFIC = 100
};

/* A per-CPU array of struct tally, in which each frame is counted once. */
struct meter {
    int map;
    unsigned rows;
};

struct sample {
    int64_t time;
    unsigned rows;
    unsigned cpus;
    struct tally *tallies; /* each row's, for each CPU; free it */
};

void pause_for(int64_t duration);

uint64_t meter_frames(const struct meter *meter);
/* What arrives in that time, which the sample's `time` then gives exactly. */
struct sample meter_watch(const struct meter *meter, int64_t duration);
/* It looks for a tenth of a second at least. */
bool meter_await_traffic(const struct meter *meter, int64_t patience);

struct tally sample_sum(const struct sample *sample);
double sample_rate(const struct sample *sample, uint64_t count);

#endif
