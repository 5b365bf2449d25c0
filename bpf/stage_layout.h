/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the pipeline keeps about the user's own stage. Each stage gets these maps anew. */
#pragma once

#include <linux/types.h>

enum {
    /* The map `stage_object` holds the user's file, in pieces. */
    STAGE_PIECE_SIZE = 4096,
    STAGE_MAX_SIZE = 8 << 20,
    STAGE_MAX_MAPS = 16, /* with its sections of variables and constants */
    STAGE_NAME_SIZE = 64,
    STAGE_MAX_STACK = 192, /* of Linux 6.1's 512 bytes; the pipeline must always leave it these */
};

/*
 * The map `stage_owner` has a socket of the program that loaded the stage, until that dies. Only
 * by writing can user space tell whether a slot is taken, so it has a slot that XDP does not read.
 */
enum {
    OWNER_SLOT_XDP,
    OWNER_SLOT_PROBE,
    OWNER_SLOTS,
};

/* The value of the map `stage_about`. */
struct stage_about {
    __u64 owner;     /* the cookie of the owner's socket, or 0 if the stage stays by itself */
    __u32 owner_pid; /* as the owner sees it */
    __u32 size;      /* of the file; 0 if there is no stage */
    __u32 version;   /* its PILLION_STAGE_VERSION */
    __u32 map_count;
    char name[STAGE_NAME_SIZE];
    char maps[STAGE_MAX_MAPS][STAGE_NAME_SIZE]; /* as the user names them */
};
