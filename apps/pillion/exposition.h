/* SPDX-License-Identifier: MIT */
#ifndef PILLION_EXPOSITION_H
#define PILLION_EXPOSITION_H

#include <stdio.h>

#include "pillion/snapshot.h"

/* A snapshot's programs in Prometheus's text format. `device` is NULL for all interfaces. */
void exposition_write(FILE *out, const struct snapshot *snapshot, const char *device);

#endif
