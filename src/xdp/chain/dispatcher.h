/* SPDX-License-Identifier: MIT */
/* A dispatcher and the programs in its slots. It never changes: a new one takes its place. */
#pragma once

#include "dispatcher_layout.h"

#include <stdint.h>

struct dispatcher {
    int program; /* these descriptors are -1 if absent */
    int members[DISPATCHER_SLOTS];
    int links[DISPATCHER_SLOTS];
    uint32_t id;
    struct dispatcher_settings settings;
};

/* With no member, and of the version that the libxdp of this build's system speaks. */
void dispatcher_init(struct dispatcher *dispatcher);
void dispatcher_close(struct dispatcher *dispatcher);

/* Without its members. -EPROTO if we cannot make its like, and -ESTALE if it is gone. */
int dispatcher_open(struct dispatcher *dispatcher, uint32_t id);

/* Loads a program with the settings, and then puts the members in its slots. */
int dispatcher_load(struct dispatcher *dispatcher);
int dispatcher_link(struct dispatcher *dispatcher);

/* 0 if the descriptor is no program's. */
uint32_t program_id_of(int descriptor);
