/* SPDX-License-Identifier: MIT */
/*
 * What the selected programs say of themselves at one moment. A program is an object with
 *
 *   the identity   name, pid, uid, user, interface: from the kernel, and null where it is silent
 *   ifindex, socket, taken_at
 *   error          if it gave no answer; or else
 *   about, xdp     its answers to "program" and "pipeline"
 *   workers        its answers to "worker", each with its index, queues and listeners; or `stuck`
 */
#ifndef PILLION_SNAPSHOT_H
#define PILLION_SNAPSHOT_H

#include <jansson.h>

#include "pillion/selection.h"

struct snapshot {
    json_t *programs;
    bool is_complete; /* there are some, and all have answered in full; if not, that was logged */
};

struct snapshot snapshot_take(const struct selection *selection);

/* Both give a new object with those five members. */
json_t *snapshot_identify(const struct control_program *program);
json_t *snapshot_identity(const json_t *program);

/* Such as "pillion-httpd (pid 1234)". It lasts until the next call. */
const char *snapshot_title(const json_t *identity);

/* A new object with the sums of the workers' counters. */
json_t *snapshot_totals(const json_t *program);

/*
 * Programs on one interface share its pipeline, so only one of them may be asked for its counters.
 * Gives a new array of those, one for each interface.
 */
json_t *snapshot_pipeline_speakers(const json_t *programs);

#endif
