/* SPDX-License-Identifier: MIT */
/*
 * How users without CAP_SYS_ADMIN reach the maps of an attached pipeline. Pins are filed under the
 * program's id, which is the whole machine's, and which anyone can read off the interface. The
 * program is never pinned: its descriptor would let a user run frames through it, and its id is to
 * end with the interface.
 */
#pragma once

#include "xdp/parts.h"

#include <sys/types.h>

enum role {
    ROLE_OWNER,  /* edits the lists, and reads the counters */
    ROLE_JOINER, /* has all maps, so that its programs can take a seat */
    ROLE_COUNT
};

struct grants {
    uid_t users[ROLE_COUNT]; /* 0 for none */
};

struct grants pins_grants(uint32_t program_id);

/* For a program that is about to be swapped in. After a failure it has no pins. */
int pins_make(const struct parts *parts, const struct grants *grants,
              char message[PIPELINE_MESSAGE_SIZE]);
void pins_remove(uint32_t program_id);
/* Removes those of programs that are gone. */
void pins_sweep(void);

/* -ENOENT if this process's user does not have that role. Otherwise as parts_from_pins. */
int pins_open(enum role role, uint32_t program_id, struct parts *parts);
