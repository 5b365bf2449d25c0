/* SPDX-License-Identifier: MIT */
/* What a pipeline's optional stages hold, for `pillion status` and `pillion metrics`. */
#ifndef PILLION_CENSUS_H
#define PILLION_CENSUS_H

#include <jansson.h>

#include "xdp/parts.h"

/* A new object, which docs/operating.md describes. What this user may not read is left out. */
json_t *census_take(const struct parts *parts);

/* As lines of `pillion status`. */
void census_print(const json_t *census);

#endif
