/* SPDX-License-Identifier: MIT */
/* A firewall's rule, in the words of its own tool. */
#ifndef PILLION_DOCTOR_QUOTE_H
#define PILLION_DOCTOR_QUOTE_H

#include <jansson.h>

#include "host/netfilter.h"

/* `listings` is an object in which chains are kept between calls. False if it cannot be had. */
bool quote_rule(json_t *listings, const struct bypass *bypass, char *text, size_t size);

#endif
