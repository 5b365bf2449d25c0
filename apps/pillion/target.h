/* SPDX-License-Identifier: MIT */
/* The pipeline on the interface that --dev names. A call that fails logs why. */
#ifndef PILLION_TARGET_H
#define PILLION_TARGET_H

#include "xdp/load.h"
#include "xdp/pins.h"

enum {
    /* Each failure means that another command has succeeded. */
    TARGET_MAX_RACES = 100
};

struct target {
    struct pipeline_config config;
    struct parts parts;
};

/*
 * Finds it, whoever brought it, and swaps in those of `stages` that it lacks. With 0 it changes
 * nothing. Close it also after a failure, and soon: it keeps a dead program's pipeline attached.
 */
bool target_open(struct target *target, const char *device, uint32_t stages);
/* The same for a command that needs only the lists, and so is also the owner's to run. */
bool target_open_lists(struct target *target, const char *device, uint32_t stages);
void target_close(struct target *target);

/* Only finds it, and logs nothing. -ENOENT if the interface has no XDP program, and -EPROTO if it
 * is a pipeline that this build must not touch. */
int target_find(struct target *target, const char *device, int ifindex,
                char message[PIPELINE_MESSAGE_SIZE]);

/* As program_swap, and then tells the programs on the interface. -ESTALE is not logged. */
int target_swap(struct target *target, struct parts *loaded);

/* The same, and it settles who gets pins. */
int target_swap_granting(struct target *target, struct parts *loaded, const struct grants *grants);

/* False, and logged, if this user is only its owner. */
bool target_is_unrestricted(const struct target *target);
/* Logs that commands have lost too many races. Returns false. */
bool target_give_up(const char *device);

/* Turns stages on and off. The maps of one that is turned off are lost. */
bool target_set_stages(struct target *target, uint32_t on, uint32_t off);

#endif
