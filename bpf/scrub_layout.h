/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the scrubber's maps hold. */
#pragma once

#include "layout.h"

enum {
    SCRUB_VLAN_IDS = 4096,
    SCRUB_MAX_KEPT = 4,
};

/* What becomes of one dirty VLAN's traffic. */
struct scrub_route {
    __u16 clean;      /* 0 if the VLAN is not a dirty one */
    __u8 next_hop[6]; /* all zeros to leave the MAC addresses as they are */
    __u32 kept_count;
    __be32 kept[SCRUB_MAX_KEPT][4]; /* destinations that are the host's; IPv4 as ::ffff:a.b.c.d */
};

/* The value of the map `scrub_banks`. */
struct scrub_bank {
    struct scrub_route routes[SCRUB_VLAN_IDS];
};

/* The value of the map `scrub_counts`, by dirty VLAN. */
struct scrub_counts {
    struct tally sent;
    struct tally passed;
};
