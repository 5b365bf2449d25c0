/* SPDX-License-Identifier: MIT */
/* How many frames have really left an interface. XDP's verdict does not tell. */
#ifndef PILLION_BENCH_SENT_H
#define PILLION_BENCH_SENT_H

#include "host/device.h"

/* Some drivers leave XDP's frames out of the first, and not all have the second. 0 if unknown. */
struct sent {
    uint64_t by_link;
    uint64_t by_port; /* the NIC's own count, in `ethtool -S` */
};

struct sent sent_read(const struct device *device);
uint64_t sent_between(const struct sent *before, const struct sent *after);

#endif
