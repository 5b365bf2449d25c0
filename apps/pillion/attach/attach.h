/* SPDX-License-Identifier: MIT */
/* The pipeline that stays without a daemon. */
#ifndef PILLION_ATTACH_H
#define PILLION_ATTACH_H

#include "pillion/target.h"

/* What is zero stays as it is on a pipeline that is there, and gets its default on a new one. */
struct attachment {
    const char *device;
    enum pipeline_mode mode;
    uint32_t capacity; /* of the lists */
    const char *owner; /* a user's name or number; root for none */
};

/* Attaches, or swaps this build's program in. It logs why it fails. Close the target in any case. */
bool attach_pipeline(struct target *target, const struct attachment *wanted);

int attach_main(int argc, char **argv);
int detach_main(int argc, char **argv);

#endif
