/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The map `counters`: a tally for each reason and CPU. */
#pragma once

#include <linux/types.h>

enum {
    /* With room for those of later versions, which must be able to keep the map. */
    LAYOUT_MAX_REASONS = 128
};

struct tally {
    __u64 frames;
    __u64 bytes;
};
