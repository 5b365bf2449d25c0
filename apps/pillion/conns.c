/* SPDX-License-Identifier: MIT */
/* pillion conns: listeners and connections. They are printed as they come, however many. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/log.h"
#include "pillion/commands.h"
#include "pillion/flow_text.h"
#include "pillion/inquiry.h"
#include "pillion/interface.h"
#include "pillion/snapshot.h"
#include "pillion/text.h"

struct listing {
    struct selection selection;
    unsigned states; /* a bit for each that is wanted */
    uint64_t port;   /* 0 for any */
    bool json;
    bool brief;
    bool is_complete;
    bool has_printed;
    struct flow_owner owner;
};

static bool flag_states(const struct flag *flag, const char *value)
{
    for (const char *at = value;; at++) {
        size_t length = strcspn(at, ",");
        unsigned states = flow_states_named(at, length);
        if (!states) {
            log_line("--state takes established, syn-sent, syn-recv, fin-wait-1, fin-wait-2, "
                     "time-wait, closed, close-wait, last-ack, listening, closing or connected, "
                     "with commas between them, not '%s'",
                     value);
            return false;
        }
        *(unsigned *)flag->target |= states;
        at += length;
        if (*at == '\0')
            return true;
    }
}

static int take_flow(void *context, const struct control_flow *flow)
{
    struct listing *listing = context;
    if (!(listing->states >> flow->state & 1) ||
        (listing->port && listing->port != flow->flow.local_port &&
         listing->port != flow->flow.remote_port))
        return 0;

    if (listing->json) {
        fputs(listing->has_printed ? ",\n" : "\n", stdout);
        flow_print_json(flow, &listing->owner);
    } else {
        flow_print_line(flow, &listing->owner);
        if (!listing->brief)
            flow_print_figures(flow);
    }
    listing->has_printed = true;
    return ferror(stdout) ? -ECANCELED : 0;
}

static int list_worker(struct listing *listing, struct inquiry *inquiry, unsigned worker)
{
    static const char *const verbs[] = {"listeners", "flows", "kernel-flows"};
    size_t count = listing->states == 1U << CONTROL_LISTEN ? 1 : sizeof(verbs) / sizeof(*verbs);
    int error = 0;

    listing->owner.worker = worker;
    for (size_t i = 0; i < count && !error; i++)
        error = inquiry_flows(inquiry, verbs[i], worker, take_flow, listing);
    if (error != -EAGAIN)
        return error;
    inquiry_report_stuck(inquiry->program, worker);
    listing->is_complete = false;
    return 0;
}

static int list_program(struct listing *listing, struct control_program *program, int64_t patience)
{
    static struct inquiry inquiry;
    int error = inquiry_open(&inquiry, program, patience);
    inquiry.is_unhurried = true;
    listing->owner.program = program;
    for (unsigned worker = 0; worker < inquiry.worker_count && !error; worker++)
        error = list_worker(listing, &inquiry, worker);
    inquiry_close(&inquiry);

    if (error && !ferror(stdout))
        program_report(program, error);
    listing->is_complete &= !error;
    return error;
}

static void list(struct listing *listing, struct control_program *programs, int count)
{
    int64_t patience = listing->selection.patience;
    if (listing->json)
        printf("{\"version\":%d,\"connections\":[", JSON_VERSION);
    else if (count > 0)
        flow_print_heading();
    for (int i = 0; i < count && !ferror(stdout); i++)
        patience = inquiry_next_patience(patience, listing->selection.patience,
                                         list_program(listing, &programs[i], patience));
    if (!listing->json)
        return;

    json_t *identities = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(identities, snapshot_identify(&programs[i]));
    fputs("\n],\"programs\":", stdout);
    json_dumpf(identities, stdout, JSON_COMPACT);
    printf(",\"complete\":%s}\n", listing->is_complete ? "true" : "false");
    json_decref(identities);
}

int conns_main(int argc, char **argv)
{
    struct listing listing = {0};
    const struct flag flags[] = {
        SELECTION_FLAGS(&listing.selection),
        {"state", "STATE,...", "only these, named as for ss", flag_states,
         .target = &listing.states},
        {"port", "N", "only those with this port at either end", flag_integer, &listing.port,
         .minimum = 1, .maximum = UINT16_MAX},
        {"brief", NULL, "leave out each connection's second line", flag_switch,
         .target = &listing.brief},
        {"json", NULL, "print one JSON object", flag_switch, .target = &listing.json},
    };
    const struct command command = {
        .name = "pillion conns",
        .synopsis = "--dev IF [--state STATE,...] [--port N] [--json]",
        .description = "Lists listeners and connections, as `ss -tani` does for Linux's.",
        .flags = flags,
        .flag_count = sizeof(flags) / sizeof(*flags),
    };
    if (!selection_parse(&listing.selection, &command, argc, argv))
        return EXIT_FAILURE;
    if (!listing.states)
        listing.states = ~0U;

    struct control_program *programs;
    int count = selection_find(&listing.selection, true, &programs);
    listing.is_complete = count > 0;
    list(&listing, programs, count);
    free(programs);
    return listing.is_complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
