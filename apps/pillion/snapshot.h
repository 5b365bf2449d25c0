/* SPDX-License-Identifier: MIT */
/*
 * What the selected programs say of themselves at one moment. A program is an object with
 *
 *   the identity   name, pid, uid, user, interface: from the kernel, and null where it is silent
 *   ifindex, socket, taken_at
 *   error          if it gave no answer; or else
 *   about          its answer to "program"
 *   workers        its answers to "worker", each with its index, queues and listeners; or `stuck`
 */
#ifndef PILLION_SNAPSHOT_H
#define PILLION_SNAPSHOT_H

#include <jansson.h>

#include "pillion/selection.h"

struct snapshot {
    json_t *programs;
    json_t *pipelines; /* as pipelines.h has them */
    /* There is a program or a pipeline, and all have answered in full. If not, that was logged. */
    bool is_complete;
};

struct snapshot snapshot_take(const struct selection *selection);
void snapshot_free(struct snapshot *snapshot);

/* Both give a new object with those five members. */
json_t *snapshot_identify(const struct control_program *program);
json_t *snapshot_identity(const json_t *program);

/* Such as "pillion-httpd (pid 1234)". It lasts until the next call. */
const char *snapshot_title(const json_t *identity);

/* A new object with the sums of the workers' counters. */
json_t *snapshot_totals(const json_t *program);

#endif
