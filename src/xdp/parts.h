/* SPDX-License-Identifier: MIT */
/* The kernel objects that make up a running pipeline, whoever loaded it. */
#pragma once

#include "xdp/pipeline.h"

enum part {
    PART_LINK, /* absent if the program is attached by netlink */
    PART_PROGRAM,
    PART_CONSTANTS,
    PART_STEERING,
    PART_ENDPOINTS,
    PART_SOCKETS,
    PART_RELAYS,
    PART_COUNTERS,
    PART_COUNT
};

struct parts {
    int descriptors[PART_COUNT]; /* -1 if absent */
    uint32_t program_id;
    enum pipeline_mode mode;
    bool drops_udp;
    bool multi_buffer;
    uint32_t layout_version;
};

void parts_init(struct parts *parts);
void parts_close(struct parts *parts);

/*
 * Takes over descriptors from anywhere, in any order, and believes only what the kernel says of
 * them. -EBADF unless they are the whole of the Pillion program with that id, and its link to that
 * interface if any. -EPROTO, with `layout_version` filled in, if its maps are not laid out as ours.
 */
int parts_adopt(struct parts *parts, const int *descriptors, unsigned count, int ifindex,
                uint32_t program_id);
