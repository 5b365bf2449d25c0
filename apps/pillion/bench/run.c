/* SPDX-License-Identifier: MIT */
#include "pillion/bench/run.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "pillion/bench/hazards.h"
#include "pillion/bench/measure.h"
#include "pillion/bench/table.h"
#include "pillion/target.h"
#include "pillion/text.h"

static void explain_silence(const struct facts *facts)
{
    const uint8_t *mac = facts->device.mac;
    log_line("no traffic arrives on %s, or under %d packets a second; send some from another "
             "machine to %02x:%02x:%02x:%02x:%02x:%02x, in a way that needs no answer to ARP",
             facts->device.name, LEAST_TRAFFIC, mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]);
}

static void explain_loss(const struct programs *programs, enum action action)
{
    const struct facts *exit = action == ACTION_TX ? programs->entry : programs->exit;

    if (action == ACTION_CPU)
        log_line("cpu: the frames did not reach CPU %u; give an idle one with --cpu",
                 programs->far_cpu);
    else if (strcmp(exit->driver, "veth") == 0)
        log_line("%s: the frames did not leave %s; its peer must be up, take their size and run "
                 "NAPI: ethtool -K PEER gro on",
                 action_names[action], exit->device.name);
    else
        log_line("%s: by its own counters, the frames did not leave %s; see that it has a carrier "
                 "and takes their size, and look for XDP's errors in: ethtool -S %s",
                 action_names[action], exit->device.name, exit->word);
}

static bool await_traffic(const struct bench_settings *settings, const struct meter *meter)
{
    if (meter_await_traffic(meter, 0))
        return true;
    if (!settings->patience)
        return false;
    log_line("waiting up to %g s for traffic on %s; this sends none itself",
             (double)settings->patience / SECOND, settings->device);
    return meter_await_traffic(meter, settings->patience);
}

static bool has_outcome(const json_t *result, const char *outcome)
{
    return strcmp(string_in(result, "outcome"), outcome) == 0;
}

static json_t *begin_report(const struct facts *entry, const struct facts *exit, bool is_native,
                            json_t *cpu)
{
    return json_pack("{s:i, s:o, s:o, s:s, s:o, s:o, s:[]}", "version", JSON_VERSION, "device",
                     text_string(entry->device.name), "driver", text_string(entry->driver), "mode",
                     is_native ? "native" : "generic", "to",
                     exit ? text_string(exit->device.name) : json_null(), "cpu", cpu, "results");
}

/* False if there is no traffic to measure. */
static bool start(const struct bench_settings *settings, const struct facts *facts,
                  const struct meter *meter, bool takes_traffic, const json_t *report)
{
    if (!await_traffic(settings, meter)) {
        explain_silence(facts);
        return false;
    }
    if (takes_traffic)
        log_line("warning: while this measures, nothing that arrives on %s is sure to reach Linux",
                 facts->device.name);
    if (!settings->json)
        table_print_head(report);
    return true;
}

/* False if the traffic has ended. */
static bool add_result(const struct bench_settings *settings, const struct facts *facts,
                       json_t *report, json_t *result)
{
    json_array_append_new(json_object_get(report, "results"), result);
    if (!settings->json)
        table_print_result(result, settings->by_queue);
    if (has_outcome(result, "no_traffic"))
        explain_silence(facts);
    return !has_outcome(result, "no_traffic");
}

static void end_report(const struct bench_settings *settings, json_t *report)
{
    if (settings->json)
        text_print_json(report);
    json_decref(report);
}

/* A sender whose ARP requests were dropped starts again once they are answered. */
static json_t *measure_patiently(const struct bench_settings *settings,
                                 const struct programs *programs, enum action action, bool touches)
{
    const struct meter meter = programs_meter(programs);
    json_t *result = measure(programs, action, touches, settings->duration);

    if (!result || !has_outcome(result, "no_traffic") || !await_traffic(settings, &meter))
        return result;
    json_decref(result);
    return measure(programs, action, touches, settings->duration);
}

static bool measure_all(const struct bench_settings *settings, const struct programs *programs,
                        json_t *report)
{
    const unsigned touchings = settings->touching ? settings->touching : UNTOUCHED | TOUCHED;
    bool is_complete = true;

    for (enum action action = 0; action < ACTIONS; action++) {
        bool is_lost = false;
        for (unsigned touching = UNTOUCHED; touching <= TOUCHED; touching++) {
            if (!(programs->actions & 1U << action) || !(touchings & touching))
                continue;
            json_t *result = measure_patiently(settings, programs, action, touching == TOUCHED);
            if (!result || !add_result(settings, programs->entry, report, result))
                return false;
            is_lost |= has_outcome(result, "not_delivered");
        }
        if (is_lost)
            explain_loss(programs, action);
        /* Unless the action was asked for, that is a finding like any other. */
        is_complete &= !(is_lost && settings->actions);
    }
    return is_complete;
}

bool run_actions(const struct bench_settings *settings, struct programs *programs)
{
    /* Ctrl-Z would leave the interface dropping everything, with no end. */
    signal(SIGTSTP, SIG_IGN);
    bool is_complete = programs_attach(programs);

    if (is_complete) {
        const struct meter meter = programs_meter(programs);
        json_t *report = begin_report(
            programs->entry, programs->actions & 1U << ACTION_REDIRECT ? programs->exit : NULL,
            programs->mode == PIPELINE_NATIVE,
            programs->actions & 1U << ACTION_CPU ? json_integer(programs->far_cpu) : json_null());
        is_complete =
            start(settings, programs->entry, &meter, hazards_takes_traffic(programs), report) &&
            measure_all(settings, programs, report);
        end_report(settings, report);
    }
    programs_detach(programs);
    return is_complete;
}

/* Only the map is held, so that a pipeline can go with its last program meanwhile. */
static int open_counters(const char *device)
{
    struct target target;
    int map = -1;

    if (target_open_lists(&target, device, 0)) {
        map = fcntl(target.parts.descriptors[PART_COUNTERS], F_DUPFD_CLOEXEC, 0);
        if (map < 0)
            log_line("cannot keep the counters of %s open: %s", device, strerror(errno));
    }
    target_close(&target);
    return map;
}

bool run_pipeline(const struct bench_settings *settings, const struct facts *facts)
{
    const struct meter meter = {open_counters(settings->device), LAYOUT_MAX_REASONS};
    if (meter.map < 0)
        return false;

    hazards_explain_pipeline(facts, "so this leaves it there and measures its rate");
    json_t *report = begin_report(facts, NULL, !facts->occupant.generic, json_null());
    const bool is_complete =
        start(settings, facts, &meter, false, report) &&
        add_result(settings, facts, report, measure_pipeline(&meter, settings->duration));
    end_report(settings, report);
    close(meter.map);
    return is_complete;
}
