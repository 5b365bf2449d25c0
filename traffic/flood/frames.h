/* SPDX-License-Identifier: MIT */
/* A flood's frames: well formed, with finished checksums, and each from another source and port. */
#pragma once

#include <net/ethernet.h>

#include "network.h"

enum {
    /* Sizes count the FCS, which the NIC adds, and no VLAN tag. */
    SHORTEST_FRAME = 64,
    LONGEST_FRAME = 9018,
    FRAME_ROOM = LONGEST_FRAME,
    MOST_WEIGHT = 1024,
};

enum flood_kind {
    FLOOD_UDP,
    FLOOD_SYN,
    FLOOD_ACK,
    FLOOD_RST,
    FLOOD_KINDS,
};

struct pattern {
    enum flood_kind kind;
    struct ether_addr source_mac;
    struct ether_addr target_mac;
    struct network sources;
    struct network target;
    uint16_t port;
    uint16_t vlan; /* 0 for no tag */
    bool no_options;
    /* Each size of a UDP frame, as many times as its weight. */
    uint16_t sizes[MOST_WEIGHT];
    uint32_t size_count;
    uint64_t seed;
};

/* Writes the index-th frame and returns its length. `frame` must start out as zeros. */
uint32_t frame_write(const struct pattern *pattern, uint64_t index, uint8_t frame[FRAME_ROOM]);
