/* SPDX-License-Identifier: MIT */
/* Loads the embedded XDP program and attaches it, in the best way that the interface takes. */
#pragma once

#include "xdp/parts.h"

/* Returns, and fills in `message`, as pipeline_open does. -EAGAIN if another was quicker. */
int program_start(struct parts *parts, const struct pipeline_config *config,
                  char message[PIPELINE_MESSAGE_SIZE]);

/* Has the verifier judge the program, and attaches nothing. */
int program_try_load(char message[PIPELINE_MESSAGE_SIZE]);
