/* SPDX-License-Identifier: MIT */
/* Queues that a driver adds for a native XDP program, and takes away with it. */
#pragma once

#include "host/device.h"

/* How many of the device's last queues are such. Only while the program is attached. */
unsigned device_xdp_only_queues(const struct device *device);
