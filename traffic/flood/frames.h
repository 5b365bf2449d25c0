/* SPDX-License-Identifier: MIT */
/* A flood's frames: well formed, with finished checksums, and each from another source and port. */
#pragma once

#include <net/ethernet.h>

#include "network.h"

enum {
    FRAME_ROOM = 128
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
    uint64_t seed;
};

/* Writes the index-th frame and returns its length. */
uint32_t frame_write(const struct pattern *pattern, uint64_t index, uint8_t frame[FRAME_ROOM]);
