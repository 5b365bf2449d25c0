/* SPDX-License-Identifier: MIT */
#ifndef PILLION_RATES_H
#define PILLION_RATES_H

#include <jansson.h>

/* The JSON of `pillion stats`, from the programs of two snapshots. `before` may be NULL. */
json_t *rates_between(const json_t *before, const json_t *now);

#endif
