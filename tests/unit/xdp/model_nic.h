/* SPDX-License-Identifier: MIT */
/*
 * Stands in for a driver's table of ntuple rules, by taking the place of ioctl(). The table is in
 * the file that $MODEL_NIC names, so it outlives a process as a NIC's does.
 */
#pragma once

#include <linux/ethtool.h>
#include <stdint.h>

enum {
    MODEL_NIC_RULES = 16
};

enum model_driver {
    /* The caller names the location, and replaces what is there. No two rules match alike. */
    LIKE_I40E,
    LIKE_IGB, /* has a table, but takes no rule for TCP */
    PICKS_LOCATIONS,
    LIKE_VETH,
};

struct model_nic {
    uint8_t summary[MODEL_NIC_RULES][4]; /* for Python: IP version or 0, queue, and the port */
    uint32_t driver;
    uint32_t denies_changes;
    uint32_t administrator; /* a process that changes its user has lost CAP_NET_ADMIN */
    struct ethtool_rx_flow_spec rules[MODEL_NIC_RULES]; /* with flow type 0 where there is none */
};

struct model_nic *model_nic(void);
