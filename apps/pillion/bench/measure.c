/* SPDX-License-Identifier: MIT */
#include "pillion/bench/measure.h"

#include <stdlib.h>

#include "common/clock.h"
#include "pillion/bench/sent.h"

/* For queues to fill or to drain, after a change of program. */
#define SETTLING (20 * MILLISECOND)
/* Some drivers bring their counters up to date only once a second. */
#define COUNTERS_LAG (1200 * MILLISECOND)

enum {
    /* Below that share, what has left may as well be the host's own traffic. */
    LEAST_DELIVERED_PERCENT = 5
};

static json_t *describe_queues(const struct sample *sample)
{
    json_t *queues = json_array();
    for (size_t i = 0; i < (size_t)sample->rows * sample->cpus; i++) {
        const struct tally *tally = &sample->tallies[i];
        if (tally->frames)
            json_array_append_new(
                queues, json_pack("{s:i, s:i, s:f, s:f}", "queue", (int)(i / sample->cpus), "cpu",
                                  (int)(i % sample->cpus), "received_per_second",
                                  sample_rate(sample, tally->frames), "received_bits_per_second",
                                  sample_rate(sample, tally->bytes * 8)));
    }
    return queues;
}

static json_t *describe(const char *action, bool touches, const struct sample *sample, double share,
                        json_t *queues)
{
    const struct tally sum = sample_sum(sample);
    const double received = sample_rate(sample, sum.frames);
    const char *flaw = NULL;

    if (received < LEAST_TRAFFIC)
        flaw = "no_traffic";
    else if (share * 100 < LEAST_DELIVERED_PERCENT)
        flaw = "not_delivered";
    return json_pack("{s:s, s:b, s:s, s:f, s:o, s:o, s:f, s:o}", "action", action, "touch", touches,
                     "outcome", flaw ? flaw : "measured", "seconds", (double)sample->time / SECOND,
                     "packets_per_second", flaw ? json_null() : json_real(received * share),
                     "bits_per_second",
                     flaw ? json_null() : json_real(sample_rate(sample, sum.bytes * 8) * share),
                     "received_per_second", received, "queues", queues);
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

    const struct meter meter = programs_meter(programs);
    const uint64_t first = meter_frames(&meter);
    pause_for(SETTLING);
    const struct sample sample = meter_watch(&meter, duration);
    const uint64_t taken = meter_frames(&meter) - first;

    json_t *result = NULL;
    if (programs_switch(programs, around, false)) {
        const double share = share_delivered(programs, action, &ledger, taken);
        if (programs_switch(programs, ACTION_PASS, false))
            result =
                describe(action_names[action], touches, &sample, share, describe_queues(&sample));
    }
    free(sample.tallies);
    return result;
}

json_t *measure_pipeline(const struct meter *meter, int64_t duration)
{
    const struct sample sample = meter_watch(meter, duration);
    json_t *result = describe("pipeline", true, &sample, 1, json_array());

    free(sample.tallies);
    return result;
}
