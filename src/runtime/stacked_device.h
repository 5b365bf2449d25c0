/* SPDX-License-Identifier: MIT */
/* What a start does differently on macvlan and VLAN devices, bridges, bonds and their ports. */
#pragma once

#include "host/stacking.h"
#include "runtime/stack.h"

/* Logs why the device cannot be served, or settles the options' XDP mode where there is but one. */
int stacked_device_adapt(const struct pillion *stack, struct pillion_options *options);

/* -EOPNOTSUPP, with the cause and cure, if generic XDP on it would make the kernel warn. */
int stacked_device_check_queues(const char *name, const struct stacking *stacking,
                                char message[PIPELINE_MESSAGE_SIZE]);
