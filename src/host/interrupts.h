/* SPDX-License-Identifier: MIT */
/* Which interrupt serves each of an interface's receive queues, and on which CPUs. */
#pragma once

#include "host/device.h"

#include <sched.h>

struct queue_interrupt {
    int irq;        /* -1 if the queue has none, as on veth, or it cannot be found */
    cpu_set_t cpus; /* that take it now; empty if unknown */
};

/* Fills in queues 0 to count - 1. `root` is the directory that holds proc and sys, usually "/". */
void interrupts_find(const char *root, const struct device *device, struct queue_interrupt *queues,
                     unsigned count);
