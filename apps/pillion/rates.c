/* SPDX-License-Identifier: MIT */
#include "pillion/rates.h"

#include <limits.h>

#include "common/clock.h"
#include "pillion/glossary.h"
#include "pillion/pipelines.h"
#include "pillion/text.h"

/* One program or pipeline at two times. */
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

static struct span span_from(const json_t *before, const json_t *now)
{
    json_int_t elapsed = before ? number_in(now, "taken_at") - number_in(before, "taken_at") : 0;
    return (struct span){before, now, (double)elapsed / (double)SECOND};
}

/* The socket's name tells a program from its successor, even one with the same pid. */
static struct span span_of(const json_t *earlier_programs, const json_t *program)
{
    const json_t *before = find_by(earlier_programs, "socket", program);
    return span_from(json_object_get(before, "workers") ? before : NULL, program);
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

static json_t *scaled(const json_t *rate, double factor)
{
    return json_is_real(rate) ? json_real(json_real_value(rate) * factor) : json_null();
}

/* Bits are those of the frames as XDP sees them: no preamble, gap or frame check sequence. */
static json_t *verdict_rates(const struct span *span)
{
    json_t *rates = rates_of(json_object_get(span->before, "frames"),
                             json_object_get(span->now, "frames"), span->seconds);
    const char *name;
    json_t *row;

    json_object_foreach (rates, name, row) {
        json_t *bytes = rate_of(name, json_object_get(span->before, "bytes"),
                                json_object_get(span->now, "bytes"), span->seconds);
        json_object_set(row, "bytes", json_object_get(bytes, "total"));
        json_object_set_new(row, "bits_per_second",
                            scaled(json_object_get(bytes, "per_second"), CHAR_BIT));
        json_object_update_new(row, pipelines_labels(name));
        json_decref(bytes);
    }
    return rates;
}

static void add_rate(json_t *sum, const json_t *row, const char *key)
{
    const json_t *rate = json_object_get(row, key);
    const double so_far = json_real_value(json_object_get(sum, key));
    json_object_set_new(
        sum, key, json_is_real(rate) ? json_real(so_far + json_real_value(rate)) : json_null());
}

static json_t *sums_by_verdict(json_t *rates)
{
    json_t *sums = json_object();
    const char *name;
    json_t *row;

    json_object_foreach (rates, name, row) {
        const char *verdict = string_in(row, "verdict");
        if (!json_object_get(sums, verdict))
            json_object_set_new(sums, verdict, json_object());
        json_t *sum = json_object_get(sums, verdict);
        add_to_number(sum, "total", number_in(row, "total"));
        add_to_number(sum, "bytes", number_in(row, "bytes"));
        add_rate(sum, row, "per_second");
        add_rate(sum, row, "bits_per_second");
    }
    return sums;
}

static json_t *interface_rates(const struct span *span)
{
    json_t *verdicts = verdict_rates(span);
    return json_pack("{s:O, s:o?, s:o, s:o}", "name", json_object_get(span->now, "interface"),
                     "interval_seconds", span->before ? json_real(span->seconds) : NULL,
                     "by_verdict", sums_by_verdict(verdicts), "verdicts", verdicts);
}

json_t *rates_between(const struct snapshot *before, const struct snapshot *now)
{
    json_t *interfaces = json_array();
    json_t *programs = json_array();
    size_t index;
    json_t *program;
    json_t *pipeline;

    json_array_foreach (now->pipelines, index, pipeline) {
        struct span span = span_from(find_by(before->pipelines, "identity", pipeline), pipeline);
        json_array_append_new(interfaces, interface_rates(&span));
    }
    json_array_foreach (now->programs, index, program) {
        struct span span = span_of(before->programs, program);
        json_array_append_new(programs, program_rates(&span));
    }
    return json_pack("{s:i, s:o, s:o}", "version", JSON_VERSION, "interfaces", interfaces,
                     "programs", programs);
}
