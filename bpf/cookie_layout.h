/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the map `cookies` holds. */
#pragma once

#include <linux/types.h>

enum {
    /* Ticks of a program's clock are microseconds. A key serves for 67 s, as in tcp/cookie.c. */
    COOKIE_PERIOD_BITS = 26,
    COOKIE_LEASE_US = 2000000,
    COOKIE_OFFERS = 256,
    /* So that CPUs seldom count in the same cache line. */
    COOKIE_STRIPES = 16,
};

/* What the SYN-ACKs of one port say. */
struct cookie_offer {
    __u16 mtu;
    __u16 max_segment; /* 0 for none */
    __u16 window;
    __u8 traffic_class;
    __u8 hop_limit;
    __u8 timestamps;
    __u8 unused[7];
};

enum cookie_leave {
    COOKIE_LEAVE_NONE,
    /* For one SYN, which the program gets as well. It shows whether XDP_TX arrives. */
    COOKIE_LEAVE_TRIAL,
    COOKIE_LEAVE_ALL,
};

/* The value for a seat, which its program writes in place. It counts for ports with PORT_FLOODED.
 */
struct cookie_terms {
    /* The program's clock less CLOCK_TAI, which is the same in every time namespace. */
    __u64 clock_offset;
    /* On the program's clock. The terms hold for COOKIE_LEASE_US before it. */
    __u64 lease_end;
    __u64 keys[2][2]; /* by the period's last bit */
    __u64 timestamp_key[2];
    __u32 mac[2]; /* the interface's, in the first six bytes */
    __u32 leave;  /* enum cookie_leave */
    __u32 trusts_unfinished_checksums;
    __u8 offer_of_port[65536];
    struct cookie_offer offers[COOKIE_OFFERS];
    __u32 answered[COOKIE_STRIPES][COOKIE_OFFERS]; /* XDP counts these */
};
