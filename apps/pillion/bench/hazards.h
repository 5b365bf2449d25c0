/* SPDX-License-Identifier: MIT */
/* What the benchmark would harm, checked before it touches anything. */
#ifndef PILLION_BENCH_HAZARDS_H
#define PILLION_BENCH_HAZARDS_H

#include "pillion/bench/programs.h"

/* Logs warnings, and why not. `force` lets it cut off the operator's ssh session. */
bool hazards_permit(const struct programs *programs, bool force);

bool hazards_takes_traffic(const struct programs *programs);
/* Logs what a pipeline on the interface means for this run, and how to measure without it. */
void hazards_explain_pipeline(const struct facts *facts, const char *outcome);

#endif
