/* SPDX-License-Identifier: MIT */
#ifndef PILLION_EXPOSITION_H
#define PILLION_EXPOSITION_H

#include <jansson.h>
#include <stdio.h>

/* A snapshot's programs in Prometheus's text format. `device` is NULL for all interfaces. */
void exposition_write(FILE *out, json_t *programs, const char *device);

#endif
