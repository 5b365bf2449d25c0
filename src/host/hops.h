/* SPDX-License-Identifier: MIT */
/* A worker's next hops: a neighbour, and what the route through it asks of frames. */
#pragma once

#include "host/neighbour.h"
#include "wire/hash.h"

enum {
    HOP_BITS = 13,
    HOPS = 1 << HOP_BITS,
};

enum hop_way {
    HOP_DIRECT,      /* on our device, to a neighbour of Linux's */
    HOP_PRIVATE,     /* on our device, to a MAC address that the program has given */
    HOP_DETOUR,      /* through Linux, to that neighbour on another interface */
    HOP_ENCAPSULATE, /* through Linux, which finds the route again */
};

/* Hops with the same address differ in these. */
struct hop_terms {
    int ifindex;
    uint16_t mtu;
    uint16_t advertised_mss; /* 0 unless the route sets it */
    uint16_t way;            /* enum hop_way */
    uint16_t is_gateway;
};

/* An entry counts only while it carries the table's generation, so one increment forgets all. */
struct hop {
    struct neighbour neighbour;
    uint32_t longest_ready_frame; /* 0 unless frames need nothing but the MAC addresses */
    uint32_t generation;
    struct hop_terms terms;
};

struct hops {
    uint32_t generation;
    uint32_t count;
    struct flow_hash_key key;
    struct hop table[HOPS];
};

void hops_forget(struct hops *hops);

static inline bool hops_are_full(const struct hops *hops)
{
    return hops->count == HOPS / 2;
}

/* Finds the hop, or adds it with its neighbour absent. The table must not be full. */
struct hop *hops_add(struct hops *hops, const struct ip_address *address,
                     const struct hop_terms *terms);
void hop_set_neighbour(struct hop *hop, const struct neighbour *neighbour);

enum hop_news {
    HOP_UNKNOWN,
    HOP_UPDATED,
    HOP_GATEWAY_FAILED_OR_RETURNED,
};

/* Takes the kernel's word on one of our device's neighbours. */
enum hop_news hops_update(struct hops *hops, const struct neighbour *neighbour);
