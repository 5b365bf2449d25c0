/* SPDX-License-Identifier: MIT */
#ifndef PILLION_SUMMARY_H
#define PILLION_SUMMARY_H

#include <jansson.h>

/* The JSON of `pillion status`, from a snapshot's programs and the selection's interface. */
json_t *summary_of(const json_t *programs, int ifindex);

#endif
