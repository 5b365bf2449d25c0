/* SPDX-License-Identifier: MIT */
/* Queues that a driver adds for a native XDP program, and takes away with it. */
#pragma once

#include "host/device.h"

enum {
    XDP_OVERRUN_TEXT_SIZE = 256
};

/* How many of the device's last queues are such. Only while the program is attached. */
unsigned device_xdp_only_queues(const struct device *device);

/*
 * Whether native XDP_TX would make the driver use queues that it does not have. Only while no
 * program is attached. If so, `why` gets the cause and the cure.
 */
bool device_xdp_tx_overruns(const char *name, char why[XDP_OVERRUN_TEXT_SIZE]);
/* Under XDP, that verdict counts the driver's own queues too. This rules them out, from Linux 6.8.
 */
bool device_has_added_no_queue(const char *name, int ifindex);

/* Whether XDP_TX fails on a queue that has a zero-copy socket. */
bool device_loses_xdp_tx_in_zero_copy(const char *name);
