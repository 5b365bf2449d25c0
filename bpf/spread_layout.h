/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the maps of the CPU redirect hold. */
#pragma once

#include "layout.h"

enum {
    SPREAD_MAX_CPUS = 1024,
    SPREAD_BUCKET_BITS = 13,
    SPREAD_BUCKETS = 1 << SPREAD_BUCKET_BITS,
    SPREAD_FLOW_WORDS = 9, /* two addresses, and the ports */
};

enum spread_flag {
    SPREAD_NO_PORTS = 1 << 0,
    /* Checksums may arrive unfinished, and a redirected frame forgets that. */
    SPREAD_CHECK_SUMS = 1 << 1,
    /* AF_XDP sockets may be zero-copy ones, out of whose memory a redirect copies one buffer. */
    SPREAD_ZERO_COPY = 1 << 2,
};

/* The value of the map `spread_banks`. */
struct spread_bank {
    __u32 queue_size; /* 0 if nothing is spread */
    __u32 flags;      /* enum spread_flag */
    __u64 key[SPREAD_FLOW_WORDS + 1];
    __u16 cpus[SPREAD_BUCKETS]; /* by the hash of the flow */
};
