/* SPDX-License-Identifier: MIT */
#include "pillion/bench/table.h"

#include <stdio.h>

#include "pillion/text.h"

static const double megabit = 1e6;

static double real_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

void table_print_head(const json_t *report)
{
    printf("%s (%s), %s XDP\n\n%-9s %-9s %12s %10s %12s\n", string_in(report, "device"),
           string_in(report, "driver"), string_in(report, "mode"), "action", "packet", "packets/s",
           "Mbit/s", "received/s");
    fflush(stdout);
}

static void print_queue(const json_t *queue)
{
    printf("  queue %-4lld cpu %-4lld %33.0f  (%.1f Mbit/s)\n", number_in(queue, "queue"),
           number_in(queue, "cpu"), real_in(queue, "received_per_second"),
           real_in(queue, "received_bits_per_second") / megabit);
}

void table_print_result(const json_t *result, bool by_queue)
{
    const char *outcome = string_in(result, "outcome");
    const json_t *queues = json_object_get(result, "queues");
    const double received = real_in(result, "received_per_second");

    printf("%-9s %-9s ", string_in(result, "action"),
           flag_in(result, "touch") ? "touched" : "untouched");
    if (strcmp(outcome, "measured") == 0)
        printf("%12.0f %10.1f %12.0f\n", real_in(result, "packets_per_second"),
               real_in(result, "bits_per_second") / megabit, received);
    else
        printf("%12s %10s %12.0f  %s\n", "-", "-", received,
               strcmp(outcome, "no_traffic") == 0 ? "no traffic" : "not delivered");
    for (size_t i = 0; by_queue && i < json_array_size(queues); i++)
        print_queue(json_array_get(queues, i));
    fflush(stdout);
}
