/* SPDX-License-Identifier: MIT */
/* pillion stats: counters, and their rates over an interval. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/log.h"
#include "pillion/commands.h"
#include "pillion/glossary.h"
#include "pillion/rates.h"
#include "pillion/snapshot.h"
#include "pillion/text.h"

struct stats_settings {
    struct selection selection;
    int64_t interval;
    uint64_t count;
    bool watch;
    bool nonzero;
    bool json;
};

static void print_rate(const json_t *rate, int width, const char *otherwise)
{
    if (json_is_real(rate))
        printf("%*.1f", width, json_real_value(rate));
    else
        printf("%*s", width, otherwise);
}

static void print_verdicts(const char *title, json_t *rows, bool nonzero)
{
    const char *name;
    json_t *row;

    printf("  %-32s %14s %13s %16s\n", title, "packets", "per second", "bits per second");
    json_object_foreach (rows, name, row) {
        if (nonzero && number_in(row, "total") == 0)
            continue;
        printf("    %-30s %14lld ", name, number_in(row, "total"));
        print_rate(json_object_get(row, "per_second"), 13, "-");
        print_rate(json_object_get(row, "bits_per_second"), 17, "-");
        if (json_object_get(row, "description"))
            printf("  %s", string_in(row, "description"));
        putchar('\n');
    }
}

static void print_interface(const json_t *interface, bool nonzero)
{
    printf("%s\n", string_in(interface, "name"));
    print_verdicts("XDP's verdicts", json_object_get(interface, "by_verdict"), nonzero);
    print_verdicts("Their reasons", json_object_get(interface, "verdicts"), nonzero);
}

static void print_table(const char *title, json_t *rows, bool nonzero)
{
    const char *name;
    json_t *row;

    json_object_foreach (rows, name, row) {
        const json_t *rate = json_object_get(row, "per_second");
        json_int_t value = json_is_integer(row) ? json_integer_value(row) : number_in(row, "total");
        if (nonzero && value == 0)
            continue;
        if (title && json_is_integer(row))
            printf("  %s\n", title);
        else if (title)
            printf("  %-32s %14s %13s\n", title, "total", "per second");
        title = NULL;
        printf("    %-30s %14lld ", name, value);
        print_rate(rate, 13, json_is_integer(row) ? "" : "-");
        printf("  %s\n", glossary_describe(name));
    }
}

static void print_program(const json_t *program, bool nonzero)
{
    size_t index;
    json_t *queue;

    fputs(snapshot_title(program), stdout);
    putchar('\n');
    print_table("Now", json_object_get(program, "gauges"), nonzero);
    print_table("Counters", json_object_get(program, "counters"), nonzero);
    print_table("Drops", json_object_get(program, "drops"), nonzero);
    json_array_foreach (json_object_get(program, "queues"), index, queue) {
        char title[64];
        snprintf(title, sizeof(title), "AF_XDP, queue %lld, worker %lld", number_in(queue, "queue"),
                 number_in(queue, "worker"));
        print_table(title, json_object_get(queue, "counters"), nonzero);
    }
}

static void print_report(const json_t *report, bool nonzero)
{
    size_t index;
    json_t *item;

    json_array_foreach (json_object_get(report, "interfaces"), index, item)
        print_interface(item, nonzero);
    json_array_foreach (json_object_get(report, "programs"), index, item)
        if (!json_object_get(item, "error"))
            print_program(item, nonzero);
}

static bool has_answers(const struct snapshot *snapshot)
{
    size_t index;
    json_t *program;
    json_array_foreach (snapshot->programs, index, program)
        if (!json_object_get(program, "error"))
            return true;
    return snapshot->is_complete;
}

static void sleep_until(int64_t time)
{
    struct timespec until = {time / SECOND, time % SECOND};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

static bool report(const struct stats_settings *settings, const struct snapshot *before,
                   const struct snapshot *now)
{
    json_t *rates = rates_between(before, now);
    if (settings->json)
        text_print_json(rates);
    else
        print_report(rates, settings->nonzero);
    json_decref(rates);
    return now->is_complete;
}

/* Programs and the interface may come and go meanwhile. */
static bool report_intervals(struct stats_settings *settings, struct snapshot *before)
{
    bool is_complete = true;
    int64_t due = clock_now();

    for (uint64_t done = 0; (settings->watch || done < settings->count) && !ferror(stdout);
         done++) {
        due += settings->interval;
        if (due < clock_now())
            due = clock_now() + settings->interval;
        sleep_until(due);
        selection_resolve(&settings->selection);
        struct snapshot now = snapshot_take(&settings->selection);
        if (done > 0 && !settings->json)
            putchar('\n');
        is_complete &= report(settings, before, &now);
        fflush(stdout);
        snapshot_free(before);
        *before = now;
    }
    return is_complete;
}

static void check_usage(const struct stats_settings *settings, const char *name)
{
    if (settings->watch && settings->count)
        log_line("give --count N or --watch, not both");
    else if (settings->interval == 0 && (settings->watch || settings->count > 1))
        log_line("--interval 0 prints the totals once: give a longer one with --count or --watch");
    else
        return;
    command_exit_usage(name);
}

int stats_main(int argc, char **argv)
{
    struct stats_settings settings = {.interval = SECOND};
    const struct flag flags[] = {
        SELECTION_FLAGS(&settings.selection),
        {"interval", "SECONDS", "over which rates are taken (1); 0 for totals alone", flag_seconds,
         &settings.interval, .maximum = 86400},
        {"count", "N", "report that many intervals (1)", flag_integer, &settings.count,
         .minimum = 1, .maximum = INT32_MAX},
        {"watch", NULL, "report until interrupted", flag_switch, .target = &settings.watch},
        {"nonzero", NULL, "leave out the lines that are 0", flag_switch,
         .target = &settings.nonzero},
        {"json", NULL, "print a line of JSON for each interval", flag_switch,
         .target = &settings.json},
    };
    const struct command command = {
        .name = "pillion stats",
        .synopsis = "--dev IF [--interval SECONDS] [--count N | --watch] [--json]",
        .description =
            "Prints totals and rates: XDP's verdicts and reasons in packets and bits, TCP's\n"
            "counters and drops, and AF_XDP's own counters for each queue.",
        .flags = flags,
        .flag_count = sizeof(flags) / sizeof(*flags),
    };
    if (!selection_parse(&settings.selection, &command, argc, argv))
        return EXIT_FAILURE;
    check_usage(&settings, command.name);
    settings.count += settings.count == 0;

    struct snapshot snapshot = snapshot_take(&settings.selection);
    bool is_complete = settings.interval > 0 && (settings.watch || has_answers(&snapshot))
                           ? report_intervals(&settings, &snapshot)
                           : report(&settings, &(struct snapshot){0}, &snapshot);
    snapshot_free(&snapshot);
    return is_complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
