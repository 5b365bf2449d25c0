/* SPDX-License-Identifier: MIT */
#include "pillion/rates.h"

#include "common/clock.h"
#include "pillion/glossary.h"
#include "pillion/snapshot.h"
#include "pillion/text.h"

/* One program at two times. */
struct span {
    const json_t *before; /* NULL if there are no rates */
    const json_t *now;
    double seconds;
};

static const json_t *find_by(const json_t *items, const char *key, const json_t *like)
{
    size_t index;
    json_t *item;
    json_array_foreach (items, index, item)
        if (json_equal(json_object_get(item, key), json_object_get(like, key)))
            return item;
    return NULL;
}

/* The socket's name tells a program from its successor, even one with the same pid. */
static struct span span_of(const json_t *earlier_programs, const json_t *program)
{
    const json_t *before = find_by(earlier_programs, "socket", program);
    if (!json_object_get(before, "workers"))
        return (struct span){.now = program};
    json_int_t elapsed = number_in(program, "taken_at") - number_in(before, "taken_at");
    return (struct span){before, program, (double)elapsed / (double)SECOND};
}

static json_t *rate_of(const char *name, const json_t *before, const json_t *now, double seconds)
{
    json_int_t total = number_in(now, name);
    json_int_t growth = total - number_in(before, name);
    bool has_rate = json_object_get(before, name) && growth >= 0 && seconds > 0;
    return json_pack("{s:I, s:o?, s:s}", "total", total, "per_second",
                     has_rate ? json_real((double)growth / seconds) : NULL, "description",
                     glossary_describe(name));
}

static json_t *rates_of(const json_t *before, json_t *now, double seconds)
{
    json_t *rates = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (now, name, value)
        json_object_set_new(rates, name, rate_of(name, before, now, seconds));
    return rates;
}

static json_t *stuck_workers(const json_t *program)
{
    json_t *stuck = json_array();
    size_t index;
    json_t *worker;
    json_array_foreach (json_object_get(program, "workers"), index, worker)
        if (flag_in(worker, "stuck"))
            json_array_append(stuck, json_object_get(worker, "index"));
    return stuck;
}

static void add_counters(json_t *report, const struct span *span)
{
    json_t *stuck = stuck_workers(span->now);
    json_t *stuck_before = stuck_workers(span->before);
    /* Sums over different workers cannot be compared. */
    json_t *before = snapshot_totals(json_equal(stuck, stuck_before) ? span->before : NULL);
    json_t *now = snapshot_totals(span->now);
    json_t *gauges = json_object();
    json_t *counters = json_object();
    json_t *drops = json_object();
    const char *name;
    json_t *value;

    json_object_foreach (now, name, value) {
        if (glossary_is_gauge(name))
            json_object_set(gauges, name, value);
        else
            json_object_set_new(glossary_drop_reason(name) ? drops : counters, name,
                                rate_of(name, before, now, span->seconds));
    }
    json_object_set_new(report, "stuck_workers", stuck);
    json_object_set_new(report, "gauges", gauges);
    json_object_set_new(report, "counters", counters);
    json_object_set_new(report, "drops", drops);
    json_decref(stuck_before);
    json_decref(before);
    json_decref(now);
}

static json_t *queue_rates(const struct span *span)
{
    json_t *rates = json_array();
    size_t index;
    size_t position;
    json_t *worker;
    json_t *queue;

    json_array_foreach (json_object_get(span->now, "workers"), index, worker) {
        const json_t *old_worker = json_array_get(json_object_get(span->before, "workers"), index);
        json_array_foreach (json_object_get(worker, "queues"), position, queue) {
            const json_t *old = find_by(json_object_get(old_worker, "queues"), "queue", queue);
            json_t *counters = rates_of(json_object_get(old, "counters"),
                                        json_object_get(queue, "counters"), span->seconds);
            json_array_append_new(rates,
                                  json_pack("{s:I, s:I, s:o}", "queue", number_in(queue, "queue"),
                                            "worker", (json_int_t)index, "counters", counters));
        }
    }
    return rates;
}

static json_t *program_rates(const struct span *span)
{
    json_t *report = snapshot_identity(span->now);
    json_t *error = json_object_get(span->now, "error");
    if (error) {
        json_object_set(report, "error", error);
        return report;
    }
    json_object_set_new(report, "interval_seconds",
                        span->before ? json_real(span->seconds) : json_null());
    add_counters(report, span);
    json_object_set_new(report, "queues", queue_rates(span));
    return report;
}

json_t *rates_between(const json_t *before, const json_t *now)
{
    json_t *interfaces = json_array();
    json_t *programs = json_array();
    json_t *speakers = snapshot_pipeline_speakers(now);
    size_t index;
    json_t *program;

    json_array_foreach (speakers, index, program) {
        struct span span = span_of(before, program);
        json_t *verdicts = rates_of(json_object_get(span.before, "xdp"),
                                    json_object_get(program, "xdp"), span.seconds);
        json_array_append_new(interfaces,
                              json_pack("{s:O, s:o}", "name", json_object_get(program, "interface"),
                                        "verdicts", verdicts));
    }
    json_array_foreach (now, index, program) {
        struct span span = span_of(before, program);
        json_array_append_new(programs, program_rates(&span));
    }
    json_decref(speakers);
    return json_pack("{s:i, s:o, s:o}", "version", JSON_VERSION, "interfaces", interfaces,
                     "programs", programs);
}
