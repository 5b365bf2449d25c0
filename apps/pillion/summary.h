/* SPDX-License-Identifier: MIT */
#ifndef PILLION_SUMMARY_H
#define PILLION_SUMMARY_H

#include "pillion/snapshot.h"

/* The JSON of `pillion status`, from a snapshot and the selection's interface. */
json_t *summary_of(const struct snapshot *snapshot, int ifindex);

#endif
