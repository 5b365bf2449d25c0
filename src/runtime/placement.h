/* SPDX-License-Identifier: MIT */
/* Which CPU each worker runs on. */
#pragma once

#include "host/interrupts.h"

struct placement {
    const cpu_set_t *allowed;
    /* Those of the stack's queues, of which number i belongs to worker i modulo their number. */
    const struct queue_interrupt *interrupts;
    unsigned first_queue;
    unsigned queue_count;
    unsigned workers;
};

/*
 * Gives each worker a CPU that one of its queues interrupts, or else any that is allowed. No CPU
 * gets a further worker while another has fewer.
 */
void placement_choose(const struct placement *placement, int *cpus);
