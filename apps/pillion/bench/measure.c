/* SPDX-License-Identifier: MIT */
#include "pillion/bench/measure.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>

#include "common/clock.h"
#include "layout.h"
#include "pillion/bench/sent.h"
#include "pillion/text.h"

#define GLANCE (100 * MILLISECOND)
/* For queues to fill or to drain, after a change of program. */
#define SETTLING (20 * MILLISECOND)
/* Some drivers bring their counters up to date only once a second. */
#define COUNTERS_LAG (1200 * MILLISECOND)

enum {
    /* Below that share, what has left may as well be the host's own traffic. */
    LEAST_DELIVERED_PERCENT = 5
};

struct sample {
    int64_t time;
    unsigned queues;
    unsigned cpus;
    struct tally *tallies; /* each queue's, for each CPU */
};

static void pause_for(int64_t duration)
{
    struct timespec left = {duration / SECOND, duration % SECOND};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

static struct sample take_sample(const struct programs *programs)
{
    struct sample sample = {.queues = programs->entry->channels.receive,
                            .cpus = libbpf_num_possible_cpus()};

    sample.tallies = calloc((size_t)sample.queues * sample.cpus, sizeof(struct tally));
    if (!sample.tallies)
        text_out_of_memory();
    for (uint32_t queue = 0; queue < sample.queues; queue++)
        bpf_map_lookup_elem(programs_received_map(programs), &queue,
                            &sample.tallies[(size_t)queue * sample.cpus]);
    sample.time = clock_now();
    return sample;
}

/* What arrives in that time, which the sample's `time` then gives exactly. */
static struct sample watch(const struct programs *programs, int64_t duration)
{
    const struct sample before = take_sample(programs);
    pause_for(duration);
    struct sample after = take_sample(programs);

    after.time -= before.time;
    for (size_t i = 0; i < (size_t)after.queues * after.cpus; i++) {
        after.tallies[i].frames -= before.tallies[i].frames;
        after.tallies[i].bytes -= before.tallies[i].bytes;
    }
    free(before.tallies);
    return after;
}

static struct tally sum_of(const struct sample *sample)
{
    struct tally sum = {0};
    for (size_t i = 0; i < (size_t)sample->queues * sample->cpus; i++) {
        sum.frames += sample->tallies[i].frames;
        sum.bytes += sample->tallies[i].bytes;
    }
    return sum;
}

static double per_second(uint64_t count, const struct sample *sample)
{
    return (double)count * SECOND / (double)sample->time;
}

static uint64_t received_so_far(const struct programs *programs)
{
    const struct sample sample = take_sample(programs);
    const uint64_t frames = sum_of(&sample).frames;
    free(sample.tallies);
    return frames;
}

bool measure_await_traffic(const struct programs *programs, int64_t patience)
{
    const int64_t deadline = clock_now() + patience;
    bool has_traffic;

    do {
        const struct sample sample = watch(programs, GLANCE);
        has_traffic = per_second(sum_of(&sample).frames, &sample) >= LEAST_TRAFFIC;
        free(sample.tallies);
    } while (!has_traffic && clock_now() < deadline);
    return has_traffic;
}

static json_t *describe_queues(const struct sample *sample)
{
    json_t *queues = json_array();
    for (size_t i = 0; i < (size_t)sample->queues * sample->cpus; i++) {
        const struct tally *tally = &sample->tallies[i];
        if (tally->frames)
            json_array_append_new(
                queues, json_pack("{s:i, s:i, s:f, s:f}", "queue", (int)(i / sample->cpus), "cpu",
                                  (int)(i % sample->cpus), "received_per_second",
                                  per_second(tally->frames, sample), "received_bits_per_second",
                                  per_second(tally->bytes * 8, sample)));
    }
    return queues;
}

static json_t *describe(enum action action, bool touches, const struct sample *sample, double share)
{
    const struct tally sum = sum_of(sample);
    const double received = per_second(sum.frames, sample);
    const char *flaw = NULL;

    if (received < LEAST_TRAFFIC)
        flaw = "no_traffic";
    else if (share * 100 < LEAST_DELIVERED_PERCENT)
        flaw = "not_delivered";
    return json_pack("{s:s, s:b, s:s, s:f, s:o, s:o, s:f, s:o}", "action", action_names[action],
                     "touch", touches, "outcome", flaw ? flaw : "measured", "seconds",
                     (double)sample->time / SECOND, "packets_per_second",
                     flaw ? json_null() : json_real(received * share), "bits_per_second",
                     flaw ? json_null() : json_real(per_second(sum.bytes * 8, sample) * share),
                     "received_per_second", received, "queues", describe_queues(sample));
}

/* What has reached the far end of an action. */
struct ledger {
    const struct device *exit; /* NULL unless frames are to leave */
    struct sent sent;
    uint64_t arrived;
};

static struct ledger open_ledger(const struct programs *programs, enum action action)
{
    const struct facts *exit = action == ACTION_TX ? programs->entry : programs->exit;
    struct ledger ledger = {.arrived = programs_arrived_at_cpu(programs)};

    if (action == ACTION_TX || action == ACTION_REDIRECT) {
        pause_for(exit->is_virtual ? SETTLING : COUNTERS_LAG);
        ledger.exit = &exit->device;
        ledger.sent = sent_read(ledger.exit);
    }
    return ledger;
}

static double share_delivered(const struct programs *programs, enum action action,
                              const struct ledger *before, uint64_t taken)
{
    if (action == ACTION_DROP || action == ACTION_PASS)
        return 1;
    pause_for(SETTLING);
    const struct ledger after = open_ledger(programs, action);
    const uint64_t delivered =
        after.exit ? sent_between(&before->sent, &after.sent) : after.arrived - before->arrived;
    return delivered < taken ? (double)delivered / (double)taken : 1;
}

json_t *measure(const struct programs *programs, enum action action, bool touches, int64_t duration)
{
    /* Around the action frames are dropped, or Linux's answers to them would count as delivered. */
    const enum action around = action == ACTION_PASS ? ACTION_PASS : ACTION_DROP;
    if (!programs_switch(programs, around, false))
        return NULL;
    const struct ledger ledger = open_ledger(programs, action);
    if (!programs_switch(programs, action, touches))
        return NULL;

    const uint64_t first = received_so_far(programs);
    pause_for(SETTLING);
    const struct sample sample = watch(programs, duration);
    const uint64_t taken = received_so_far(programs) - first;

    json_t *result = NULL;
    if (programs_switch(programs, around, false)) {
        const double share = share_delivered(programs, action, &ledger, taken);
        if (programs_switch(programs, ACTION_PASS, false))
            result = describe(action, touches, &sample, share);
    }
    free(sample.tallies);
    return result;
}
