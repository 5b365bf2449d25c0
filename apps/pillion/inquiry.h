/* SPDX-License-Identifier: MIT */
/* A connection to one program, with its replies checked. Errors are negative errno values. */
#ifndef PILLION_INQUIRY_H
#define PILLION_INQUIRY_H

#include <jansson.h>

#include "control/client.h"
#include "control/pages.h"

enum {
    INQUIRY_MAX_WORKERS = 256
};

struct inquiry {
    struct control_program *program;
    int connection;
    int64_t patience;
    int64_t deadline;
    bool is_unhurried; /* the patience starts afresh after each page of flows */
    json_t *about;     /* the answer to "program" */
    unsigned worker_count;
    _Alignas(max_align_t) char reply[CONTROL_MAX_DATA];
};

/* All questions share the patience. Close it also after a failure. */
int inquiry_open(struct inquiry *inquiry, struct control_program *program, int64_t patience);
void inquiry_close(struct inquiry *inquiry);

/*
 * The object's keys are identifiers, its strings printable ASCII and its numbers natural. Here and
 * below, -EAGAIN means that the worker has held its lock for half of the patience.
 */
int inquiry_object(struct inquiry *inquiry, const char *verb, unsigned worker, uint64_t cursor,
                   json_t **object);

/* Goes through all pages. `take` gets records whose fields are in range, and may end it early. */
int inquiry_flows(struct inquiry *inquiry, const char *verb, unsigned worker,
                  int (*take)(void *context, const struct control_flow *flow), void *context);

void inquiry_report_stuck(const struct control_program *program, unsigned worker);

/* Many silent programs must not take the whole patience each. */
int64_t inquiry_next_patience(int64_t patience, int64_t full, int error);

#endif
