/* SPDX-License-Identifier: MIT */
/*
 * What the pipelines of the selected interfaces show at one moment. Each is an object with
 *
 *   interface, ifindex, taken_at
 *   frames, bytes   by counter
 *   identity        which tells it from another that has taken its place
 *   guard           the census, if one was asked for and this user could open the pipeline
 */
#ifndef PILLION_PIPELINES_H
#define PILLION_PIPELINES_H

#include <jansson.h>
#include <stdbool.h>

struct parts;
typedef json_t *pipelines_census_fn(const struct parts *parts);

/*
 * A new array of those that this user can open. `ifindex` may be CONTROL_ANY_INTERFACE. One that
 * this build does not know is logged, and makes `are_known` false.
 */
json_t *pipelines_read(int ifindex, pipelines_census_fn *census, bool *are_known);

/* Adds the pipeline of a snapshot's program from its answer, unless it is among them already. */
void pipelines_hear(json_t *pipelines, const json_t *program, json_t *answer);

/* The one on that interface, or NULL. */
json_t *pipelines_on(const json_t *pipelines, json_int_t ifindex);

/* Splits a counter's name, such as "xdp_dropped_udp". Gives a new object: verdict, reason. */
json_t *pipelines_labels(const char *counter);

#endif
