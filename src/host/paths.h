/* SPDX-License-Identifier: MIT */
/* One worker's cache of where frames go next, kept true by the kernel's notices. */
#pragma once

#include "host/detour.h"
#include "host/hops.h"
#include "host/ipsec.h"
#include "host/overrides.h"
#include "host/route.h"
#include "host/rules.h"
#include "host/spans.h"

enum {
    PATHS_DESTINATIONS = 4096,
    PATHS_MATCHES = 1024,
    /* They cost about as much as reading the most spans, so changing routes at worst double it. */
    PATHS_QUERIES_BEFORE_SPANS = 256,
};

/* These entries count only while they carry the cache's generation. */
struct destination {
    struct route_key key; /* with classes for ports, unless it is one flow's */
    uint32_t generation;
    bool is_one_flow;
    union {
        uint32_t hop;
        struct ip_address source; /* where the key has no local address; zero if none will do */
    };
};

struct match {
    struct route_key key; /* with the start of a span for the remote address, if those are known */
    uint32_t generation;
    struct route route;
};

/* The latest address that passed a check, which is nearly always the next one to be checked. */
struct checked_address {
    struct ip_address address;
    uint32_t generation;
};

struct paths {
    struct device device;
    uint32_t generation; /* of all that depends on routes; 0 until it is opened */
    uid_t user;
    int events; /* an epoll set of the sockets with notices */
    uint64_t route_queries;
    uint64_t overruns;
    uint64_t spans_due; /* the count of queries at which the spans are worth reading */
    struct checked_address known_local;
    struct checked_address known_on_device;
    struct destination last_source;
    struct detour detour;
    struct rules rules;
    struct hops hops;
    struct destination destinations[PATHS_DESTINATIONS];
    struct match matches[PATHS_MATCHES];
    struct spans spans;
    struct overrides private_routes;
    struct overrides private_neighbours;
    struct ipsec ipsec;
    struct netlink requests;
    struct netlink notices;
    struct netlink scratch;
};

enum path_change {
    CHANGED_DEVICE = 1 << 0,
    CHANGED_ADDRESSES = 1 << 1,
    CHANGED_NEXT_HOPS = 1 << 2,
    CHANGED_DEVICE_GONE = 1 << 3,
};

/* notices.c. The memory must be zeroed. Close it even after a failure. */
int paths_open(struct paths *paths, int ifindex, const struct flow_hash_key *key);
void paths_close(struct paths *paths);
/* Readable when there are notices for paths_follow, which returns path_change bits. */
int paths_descriptor(const struct paths *paths);
unsigned paths_follow(struct paths *paths);

/* paths.c. Forgetting the hops forgets the routes too. */
void paths_forget_routes(struct paths *paths);
void paths_forget_hops(struct paths *paths);

/*
 * Replaces a wildcard for the local address by the one that Linux would connect from. False if only
 * Linux can serve the connection: its route or its source is not on our device, or it needs IPsec.
 */
bool paths_choose_source(struct paths *paths, struct flow *flow, uint8_t dscp);

/* NULL if there is no route. The hop is valid until the next call. */
struct hop *paths_find_hop(struct paths *paths, const struct route_key *key);

/* A hint is a generation and a hop's index. */
static inline uint32_t paths_hint(const struct paths *paths, const struct hop *hop)
{
    return paths->generation << HOP_BITS | (uint32_t)(hop - paths->hops.table);
}

/* NULL if the hint is out of date. */
static inline struct hop *paths_follow_hint(struct paths *paths, uint32_t hint)
{
    return hint >> HOP_BITS == paths->generation ? &paths->hops.table[hint % HOPS] : NULL;
}
