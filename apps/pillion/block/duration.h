/* SPDX-License-Identifier: MIT */
#ifndef PILLION_BLOCK_DURATION_H
#define PILLION_BLOCK_DURATION_H

#include <stdint.h>

enum {
    LONGEST_DURATION_DAYS = 3650
};

/* Nanoseconds, from "90", "1.5h" or "1w2d3h4m5s". 0 if it is malformed, under 1 ms or too long. */
int64_t duration_parse(const char *text);

#endif
