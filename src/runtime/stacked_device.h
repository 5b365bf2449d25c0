/* SPDX-License-Identifier: MIT */
/* What a start does differently on macvlan and VLAN devices, bridges, bonds and their ports. */
#pragma once

#include "runtime/stack.h"

/* Logs why the device cannot be served, or settles the options' XDP mode where there is but one. */
int stacked_device_adapt(const struct pillion *stack, struct pillion_options *options);
