/* SPDX-License-Identifier: MIT */
/* Holds a running pipeline's maps against those of this build's program. */
#pragma once

#include "xdp/parts.h"

/* -EPROTO, with `strange_map` filled in, if a map that this build knows has another shape. */
int shape_check_known(struct parts *parts);

/* The same, but also for a stage or a map that it does not know, and so would lose in a swap. */
int shape_check_all(struct parts *parts);
