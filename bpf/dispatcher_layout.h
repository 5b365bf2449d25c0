/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A dispatcher's one map, as libxdp's protocol lays it out for all who share an interface. */
#pragma once

#include <linux/types.h>

enum {
    DISPATCHER_MAGIC = 236,
    DISPATCHER_SLOTS = 10,
    /* What an empty slot returns. It always leads on to the next. */
    DISPATCHER_NO_VERDICT = 31,
};

/* Version 2. */
struct dispatcher_slots {
    __u8 magic;
    __u8 version;
    __u8 count;
    __u8 multi_buffer;
    __u32 onward_actions[DISPATCHER_SLOTS]; /* a bit for each verdict that leads on to the next */
    __u32 priorities[DISPATCHER_SLOTS];     /* ascending */
    __u32 load_flags[DISPATCHER_SLOTS];
};

/* Version 3. */
struct dispatcher_settings {
    struct dispatcher_slots slots;
    __u8 is_device_bound;
};
