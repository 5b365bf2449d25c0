/* SPDX-License-Identifier: MIT */
/* Banks and per-CPU counts, as the scrubber and the CPU redirect both keep them. */
#pragma once

#include "guard/edition.h"
#include "layout.h"

int onward_read_bank(const struct parts *parts, const char *map, const struct edition *edition,
                     void *bank);
/* Writes the bank that XDP does not read, and puts it in force. */
int onward_switch_bank(const struct parts *parts, const char *map, struct edition *edition,
                       const void *bank);

/* For a per-CPU array whose values are `count` tallies. */
int onward_sum_tallies(int map, uint32_t key, struct tally *sums, unsigned count);
int onward_clear_tallies(int map, uint32_t key, unsigned count);
