/* SPDX-License-Identifier: MIT */
/*
 * Puts the pipeline behind libxdp's dispatcher, swaps it there and takes it out, by libxdp's
 * protocol. The library itself cannot swap one member for another in a single step.
 */
#pragma once

#include "xdp/occupant.h"
#include "xdp/parts.h"

/*
 * Between two frames, the pipeline with id `leaving` goes, unless that is 0, and `joining` comes
 * and learns its mode, unless that is NULL. A free interface gets a dispatcher, and an empty
 * dispatcher goes. -ESTALE if the interface has another pipeline than `leaving` by now.
 * `message` is as after pipeline_open.
 */
int chain_change(const struct pipeline_config *config, uint32_t leaving, struct parts *joining,
                 char message[PIPELINE_MESSAGE_SIZE]);

/* Finds what would refuse a new pipeline, as far as that shows before one is loaded. */
int chain_check(const struct pipeline_config *config, char message[PIPELINE_MESSAGE_SIZE]);

/* Whether frames of several buffers get past the interface's dispatcher, if it has one. */
bool chain_takes_pieces(int ifindex);

/* leftover.c: a pipeline that programs brought, and that the last of them could not take out. */
bool chain_is_leftover(const struct parts *parts);
/* -ESTALE if the occupant is no such thing, or is gone. */
int chain_remove_leftover(const struct pipeline_config *config, const struct occupant *occupant,
                          char message[PIPELINE_MESSAGE_SIZE]);

/* explain.c */
enum chain_obstacle {
    CHAIN_OTHER_MODE,
    CHAIN_UNKNOWN_DISPATCHER,
    CHAIN_NO_REGISTRY,
    CHAIN_FULL,
    CHAIN_NO_EXTENSIONS,
    CHAIN_KEEPS_CHANGING,
};

/* The occupant is the dispatcher, the pipeline behind it, or all zeros on a free interface. */
void chain_explain(const char *device, const struct occupant *occupant,
                   enum chain_obstacle obstacle, int error, char message[PIPELINE_MESSAGE_SIZE]);
