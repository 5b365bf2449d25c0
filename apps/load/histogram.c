/* SPDX-License-Identifier: MIT */
#include "load/histogram.h"

enum {
    PER_OCTAVE = 1 << HISTOGRAM_BITS,
    MILLION = 1000000
};

static unsigned bucket_of(uint64_t value)
{
    unsigned shift = 63 - HISTOGRAM_BITS - (unsigned)__builtin_clzll(value | PER_OCTAVE);
    return shift * PER_OCTAVE + (unsigned)(value >> shift);
}

static uint64_t highest_in(unsigned bucket)
{
    unsigned shift = bucket < PER_OCTAVE ? 0 : bucket / PER_OCTAVE - 1;
    return ((uint64_t)(bucket - shift * PER_OCTAVE + 1) << shift) - 1;
}

static void widen(struct histogram *histogram, uint64_t minimum, uint64_t maximum)
{
    if (histogram->count == 0 || minimum < histogram->minimum)
        histogram->minimum = minimum;
    if (maximum > histogram->maximum)
        histogram->maximum = maximum;
}

void histogram_record(struct histogram *histogram, uint64_t value)
{
    widen(histogram, value, value);
    histogram->count++;
    histogram->sum += (double)value;
    histogram->buckets[bucket_of(value)]++;
}

void histogram_merge(struct histogram *total, const struct histogram *part)
{
    if (part->count == 0)
        return;
    widen(total, part->minimum, part->maximum);
    total->count += part->count;
    total->sum += part->sum;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        total->buckets[bucket] += part->buckets[bucket];
}

uint64_t histogram_quantile(const struct histogram *histogram, uint32_t millionths)
{
    /* In two parts, so that the product cannot overflow. */
    uint64_t rank = histogram->count / MILLION * millionths +
                    (histogram->count % MILLION * millionths + MILLION - 1) / MILLION;
    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen >= rank && seen > 0 && highest_in(bucket) < histogram->maximum)
            return highest_in(bucket);
    }
    return histogram->maximum;
}
