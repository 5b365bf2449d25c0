/* SPDX-License-Identifier: MIT */
/* Reads the pipeline's counters, which are the whole interface's. */
#pragma once

#include "tally_layout.h"
#include "xdp/parts.h"

/* Summed over CPUs, by enum reason. A negative errno value leaves zeros. */
int tallies_read(const struct parts *parts, struct tally tallies[LAYOUT_MAX_REASONS]);
