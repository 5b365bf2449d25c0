/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The maps of the sources that programs block. They are in every pipeline. */
#pragma once

#include <linux/types.h>

enum {
    MAX_BANS = 16384
};

/* The value of `bans`, whose key is an address in network order, with IPv4 as ::ffff:a.b.c.d. */
struct ban {
    __u64 expires_ns; /* since boot */
    __u64 drops;
};

/* The value of `ban_summary`. */
struct ban_summary {
    /* No ban lasts longer. Programs raise it, and XDP makes it 0 once it has passed. */
    __u64 last_expiry_ns;
    __u64 checked_at; /* when XDP last read the clock for that */
};
