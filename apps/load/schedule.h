/* SPDX-License-Identifier: MIT */
/* When one worker's requests are due. Workers take turns: of N, each has every Nth request. */
#ifndef LOAD_SCHEDULE_H
#define LOAD_SCHEDULE_H

#include "common/clock.h"
#include "load/settings.h"

struct schedule {
    int64_t start;
    int64_t end;    /* NEVER while only the quota ends the run */
    uint64_t quota; /* UINT64_MAX if only the time does */
    uint64_t taken;
    double rate; /* of all workers together; 0 for a closed loop */
    unsigned worker;
    unsigned workers;
};

/* This worker's part of a number that all share. */
uint64_t schedule_share(uint64_t total, unsigned worker, unsigned workers);

void schedule_init(struct schedule *schedule, const struct settings *settings, unsigned worker,
                   int64_t start);

/*
 * When the next request is due, or NEVER. At a fixed rate that may be long past: the schedule does
 * not wait for a slow server, which would hide its slowness.
 */
int64_t schedule_next(const struct schedule *schedule, int64_t now);

/* How many requests fell due before the end, and were not taken. */
uint64_t schedule_missed(const struct schedule *schedule);

#endif
