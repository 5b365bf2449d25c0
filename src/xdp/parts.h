/* SPDX-License-Identifier: MIT */
/* The kernel objects that make up a running pipeline, whoever loaded it. */
#pragma once

#include "xdp/pipeline.h"

enum part {
    PART_LINK,    /* absent if the program is attached by netlink, or is in a chain */
    PART_PROGRAM, /* absent if the maps come from pins */
    PART_CONSTANTS,
    PART_STEERING,
    PART_ENDPOINTS,
    PART_SOCKETS,
    PART_RELAYS,
    PART_COUNTERS,
    PART_COUNT
};

enum placement {
    PLACED_ALONE,
    PLACED_IN_CHAIN, /* behind a dispatcher */
    PLACED_IN_CHAIN_WHILE_USED,
};

struct named_map {
    char name[16];
    uint32_t id;
    int descriptor;
};

struct parts {
    int descriptors[PART_COUNT];                /* -1 if absent */
    struct named_map others[PIPELINE_MAX_MAPS]; /* the maps of the guard and of later stages */
    unsigned other_count;
    uint32_t program_id;
    enum pipeline_mode mode;
    enum placement placement;
    bool multi_buffer;
    uint32_t stages; /* enum stage */
    uint32_t layout_version;
    bool is_restricted;   /* the owner's: the lists' maps, and the constants and counters to read */
    char strange_map[16]; /* after -EPROTO: one that is not as this build knows it, or empty */
};

void parts_init(struct parts *parts);
void parts_close(struct parts *parts);

/* Whether `pillion attach` brought it, rather than programs with which it goes. */
static inline bool parts_stay(const struct parts *parts)
{
    return parts->descriptors[PART_LINK] < 0 && parts->placement != PLACED_IN_CHAIN_WHILE_USED;
}

/* The descriptor of the map with that name, which stays the parts'. Else -ENOENT, or -EACCES if
 * they are restricted. */
int parts_map(const struct parts *parts, const char *name);

/* All descriptors, as parts_adopt takes them. They stay the parts'. Returns their number. */
unsigned parts_list(const struct parts *parts, int descriptors[PIPELINE_MAX_DESCRIPTORS]);

/* Whether a descriptor from anywhere is that of its map `sockets`, which no swap replaces. */
bool parts_has_sockets_map(const struct parts *parts, int descriptor);

/*
 * After a swap: takes from `newer` what has changed, and closes the rest of it. The descriptors of
 * maps that both have stay valid. -EBADF if it is another pipeline altogether.
 */
int parts_renew(struct parts *parts, struct parts *newer);

/*
 * Takes over descriptors from anywhere, in any order, and believes only what the kernel says of
 * them. -EBADF unless they are the whole of the Pillion program with that id, and its link to that
 * interface if any. -EPROTO, with `layout_version` filled in, if its maps are not laid out as ours.
 * Id 0 stands for any Pillion program that was loaded for a chain.
 */
int parts_adopt(struct parts *parts, const int *descriptors, unsigned count, int ifindex,
                uint32_t program_id);

/* The same for descriptors whose kinds the caller knows. It needs no /proc. */
int parts_from_own(struct parts *parts, int program, const int *maps, unsigned count);

/* The same for maps that root has filed under that program's id. */
int parts_from_pins(struct parts *parts, uint32_t program_id, const int *maps, unsigned count,
                    bool is_restricted);
