/* SPDX-License-Identifier: MIT */
/* What an interface's kind and driver mean for attaching to it. */
#ifndef PILLION_SUITABILITY_H
#define PILLION_SUITABILITY_H

#include "xdp/pipeline.h"

/* Fills in the MTU, and the mode where there is but one. False once it has logged an obstacle. */
bool suitability_check(struct pipeline_config *config);

/* Warns if `action`, such as "attaching", pauses the interface's traffic in that mode. */
void suitability_warn_of_restart(const char *device, enum pipeline_mode mode, const char *action);

#endif
