/* SPDX-License-Identifier: MIT */
/* The way into an interface's pipeline: bringing it, or joining the one that is there. */
#pragma once

#include "xdp/seat.h"

/* Returns, and fills in `message`, as pipeline_open does. */
int entry_make(struct seat *seat, const struct pipeline_config *config, int relay_ring,
               char message[PIPELINE_MESSAGE_SIZE]);
