/* SPDX-License-Identifier: MIT */
/* A log-linear histogram: 128 buckets for each power of two, so none is wider than 0.8%. */
#ifndef LOAD_HISTOGRAM_H
#define LOAD_HISTOGRAM_H

#include <stdint.h>

enum {
    HISTOGRAM_BITS = 7,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_BITS + 1) << HISTOGRAM_BITS,
};

/* All zero when empty. */
struct histogram {
    uint64_t count;
    uint64_t minimum;
    uint64_t maximum;
    double sum;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_record(struct histogram *histogram, uint64_t value);
void histogram_merge(struct histogram *total, const struct histogram *part);

/* A value that this many millionths of the samples do not exceed. It never errs low. */
uint64_t histogram_quantile(const struct histogram *histogram, uint32_t millionths);

#endif
