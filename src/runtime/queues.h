/* Which queues a stack takes, and how its workers share them. */
#pragma once

#include "io/xsk.h"
#include "pillion.h"

struct queue_plan {
    bool is_range; /* the program named its queues, and leaves the rest to others */
};

/* Only after the attach: some drivers change their queues for XDP. Logs why it fails. */
int queues_plan(struct pillion *stack, const struct pillion_options *options);
