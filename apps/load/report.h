/* SPDX-License-Identifier: MIT */
/* The results of a run, on standard output. */
#ifndef LOAD_REPORT_H
#define LOAD_REPORT_H

#include "load/settings.h"
#include "load/tally.h"

/* False, once that is logged, if they could not be written. */
bool report_print(const struct settings *settings, const struct tally *tally, bool interrupted);

#endif
