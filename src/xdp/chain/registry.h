/* SPDX-License-Identifier: MIT */
/* libxdp's directory in a bpffs, whose pins keep the members of each dispatcher in their slots. */
#pragma once

#include "xdp/chain/dispatcher.h"

/*
 * Gives the directory's descriptor, locked until it is closed. It is the one that has the pins of
 * that dispatcher, or for id 0 the one that libxdp would use. -ENOENT if there is none, and
 * -ETIMEDOUT if someone else keeps the lock.
 */
int registry_open(int ifindex, uint32_t dispatcher_id);

int registry_read_members(int registry, int ifindex, struct dispatcher *dispatcher);

/* After a failure nothing is left. */
int registry_add(int registry, int ifindex, const struct dispatcher *dispatcher);
void registry_remove(int registry, int ifindex, const struct dispatcher *dispatcher);
