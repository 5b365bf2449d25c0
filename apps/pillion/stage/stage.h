/* SPDX-License-Identifier: MIT */
/* pillion stage: the user's own XDP code. xdp/user_stage.h reads the stage that is loaded. */
#ifndef PILLION_STAGE_COMMAND_H
#define PILLION_STAGE_COMMAND_H

#include <jansson.h>

#include "pillion/target.h"
#include "xdp/user_stage.h"

int stage_main(int argc, char **argv);

/* Loads a stage that stays, or logs why not. target_set_stages turns STAGE_USER off again. */
bool stage_put(struct target *target, const void *bytes, size_t size, const char *name);

/* What `pillion stage show --json` has under "stage": JSON's null if there is none. */
json_t *stage_describe(const struct parts *parts);

#endif
