/* SPDX-License-Identifier: MIT */
/* What the benchmark would harm, checked before it touches anything. */
#ifndef PILLION_BENCH_HAZARDS_H
#define PILLION_BENCH_HAZARDS_H

#include "pillion/bench/programs.h"

/* Logs warnings, and why not. `force` lets it cut off the operator's ssh session. */
bool hazards_permit(const struct programs *programs, bool force);

#endif
