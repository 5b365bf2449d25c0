/* SPDX-License-Identifier: MIT */
/* Attaches the XDP program in the best way that the interface takes, and swaps it for another. */
#pragma once

#include "xdp/load.h"

/* Returns, and fills in `message`, as pipeline_open does. -EAGAIN if another was quicker. */
int program_start(struct parts *parts, const struct pipeline_config *config,
                  char message[PIPELINE_MESSAGE_SIZE]);

/* Has the verifier judge the program, and attaches nothing. */
int program_try_load(char message[PIPELINE_MESSAGE_SIZE]);

/*
 * Puts `loaded` in the place of the running program, between two frames, and renews `running`.
 * `loaded` is closed in any case. -ESTALE if the interface has another program by now.
 */
int program_swap(struct parts *running, struct parts *loaded, const struct pipeline_config *config,
                 char message[PIPELINE_MESSAGE_SIZE]);
