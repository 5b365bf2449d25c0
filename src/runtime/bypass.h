/* SPDX-License-Identifier: MIT */
/* Warns of the firewall's rules that a listener's traffic bypasses. */
#pragma once

#include "host/port.h"

struct pillion;
struct bypass_warnings;

/* Reads the rules, since the capability for that may be gone by the first listen. */
void bypass_start(struct pillion *stack);
void bypass_stop(struct pillion *stack);
/* At most once for a port. */
void bypass_warn(struct pillion *stack, const struct endpoint *endpoint);
