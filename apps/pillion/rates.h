/* SPDX-License-Identifier: MIT */
#ifndef PILLION_RATES_H
#define PILLION_RATES_H

#include "pillion/snapshot.h"

/* The JSON of `pillion stats`. `before` may be all zeros. */
json_t *rates_between(const struct snapshot *before, const struct snapshot *now);

#endif
