/* SPDX-License-Identifier: MIT */
/* Which tagged frames an interface has been told to take. */
#ifndef PILLION_ONWARD_VLANS_H
#define PILLION_ONWARD_VLANS_H

#include <stdbool.h>

#include "scrub_layout.h"

struct vlans {
    bool is_promiscuous;
    bool has_device[SCRUB_VLAN_IDS];
};

/* Returns a negative errno value. */
int vlans_read(struct vlans *vlans, int ifindex);

#endif
