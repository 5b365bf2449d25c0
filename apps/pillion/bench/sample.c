/* SPDX-License-Identifier: MIT */
#include "pillion/bench/sample.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>

#include "common/clock.h"
#include "pillion/text.h"

#define GLANCE (10 * MILLISECOND)

enum {
    GLANCES = 10,
    LEAST_IN_GLANCES = LEAST_TRAFFIC * GLANCES * GLANCE / SECOND,
};

void pause_for(int64_t duration)
{
    struct timespec left = {duration / SECOND, duration % SECOND};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

static struct sample take_sample(const struct meter *meter)
{
    struct sample sample = {.rows = meter->rows, .cpus = libbpf_num_possible_cpus()};

    sample.tallies = calloc((size_t)sample.rows * sample.cpus, sizeof(struct tally));
    if (!sample.tallies)
        text_out_of_memory();
    for (uint32_t row = 0; row < sample.rows; row++)
        bpf_map_lookup_elem(meter->map, &row, &sample.tallies[(size_t)row * sample.cpus]);
    sample.time = clock_now();
    return sample;
}

uint64_t meter_frames(const struct meter *meter)
{
    const struct sample sample = take_sample(meter);
    const uint64_t frames = sample_sum(&sample).frames;
    free(sample.tallies);
    return frames;
}

struct sample meter_watch(const struct meter *meter, int64_t duration)
{
    const struct sample before = take_sample(meter);
    pause_for(duration);
    struct sample after = take_sample(meter);

    after.time -= before.time;
    for (size_t i = 0; i < (size_t)after.rows * after.cpus; i++) {
        after.tallies[i].frames -= before.tallies[i].frames;
        after.tallies[i].bytes -= before.tallies[i].bytes;
    }
    free(before.tallies);
    return after;
}

bool meter_await_traffic(const struct meter *meter, int64_t patience)
{
    const int64_t deadline = clock_now() + patience;

    do {
        const uint64_t enough = meter_frames(meter) + LEAST_IN_GLANCES;
        for (int glance = 0; glance < GLANCES; glance++) {
            pause_for(GLANCE);
            if (meter_frames(meter) >= enough)
                return true;
        }
    } while (clock_now() < deadline);
    return false;
}

struct tally sample_sum(const struct sample *sample)
{
    struct tally sum = {0};
    for (size_t i = 0; i < (size_t)sample->rows * sample->cpus; i++) {
        sum.frames += sample->tallies[i].frames;
        sum.bytes += sample->tallies[i].bytes;
    }
    return sum;
}

double sample_rate(const struct sample *sample, uint64_t count)
{
    return (double)count * SECOND / (double)sample->time;
}
