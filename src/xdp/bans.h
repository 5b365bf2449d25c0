/* SPDX-License-Identifier: MIT */
/*
 * The sources that programs have blocked. Threads and processes share them without a lock, and only
 * the opening needs privileges. Errors are negative errno values.
 */
#pragma once

#include "ban_layout.h"
#include "wire/address.h"

#include <stdatomic.h>

struct parts;

struct bans {
    int map; /* the parts', which no swap replaces */
    struct ban_summary *summary;
    /* The search for expired bans goes on where it stopped, and rests while there can be none. */
    _Atomic uint32_t sweep_from;
    _Atomic uint64_t sweep_after_ns;
};

struct banned_source {
    struct ip_address address;
    struct ban ban;
};

/* -ENOENT if the parts lack the maps. Closing is harmless after a failure, or if it is all 0. */
int bans_open(struct bans *bans, const struct parts *parts);
void bans_close(struct bans *bans);

/* A ban that is in force keeps its counter, and is never shortened. -ENOSPC beyond MAX_BANS. */
int bans_add(struct bans *bans, const struct ip_address *address, uint64_t duration_ns);
/* -ENOENT if none was in force. */
int bans_remove(const struct bans *bans, const struct ip_address *address);
/* Gives those in force, in no order, and returns their number. */
int bans_read(const struct bans *bans, struct banned_source sources[MAX_BANS]);
