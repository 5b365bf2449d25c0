/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the rules' maps hold. The XDP program and the editor both include this. */
#pragma once

#include <linux/types.h>

enum {
    RULES_MAX = 1024,
    /* A rule keeps its counters and its bucket in a slot. Each bank may need slots of its own. */
    RULE_SLOTS = 2 * RULES_MAX,
    /* The bucket of later fragments that arrive before their first. */
    RULE_SLOT_STRAYS = RULE_SLOTS,
    RULE_STRAYS_A_SECOND = 256,
    RULE_SOURCE_SETS = 1 << 16,
    RULE_SOURCE_WAYS = 4,
    RULE_DATAGRAMS = 1 << 14,
    RULE_MAX_BURST = 1000000,
    RULE_TICKS_PER_NS = 256,
};

#define RULE_TICKS_PER_SECOND (1000000000ULL * RULE_TICKS_PER_NS)

enum rule_action {
    RULE_DROP,
    RULE_PASS,
    RULE_LIMIT,
    RULE_ACTIONS
};

/* What is compared bit by bit. */
enum rule_fact {
    FACT_PROTOCOL = 0xff,
    FACT_TCP_FLAGS_SHIFT = 8,
    FACT_TCP_FLAGS = 0xff << FACT_TCP_FLAGS_SHIFT,
    FACT_IPV6 = 1 << 16,
    FACT_HAS_PORTS = 1 << 17, /* TCP or UDP */
    FACT_AUTHENTICATED = 1 << 18,
};

struct rule_range {
    __u16 least;
    __u16 most;
};

/* In a rule, what it asks for. In a packet, what may be so: an unknown port is 0 to 65535. */
struct rule_terms {
    __u32 facts; /* enum rule_fact */
    __u32 mask;  /* the facts that are asked for, or known */
    struct rule_range source_port;
    struct rule_range destination_port;
    struct rule_range length;
};

/* Written as `struct endpoint` has it. */
struct rule_prefix {
    __u64 address[2];
    __u64 mask[2];
};

enum rule_prefixes {
    RULE_HAS_SOURCE = 1 << 0,
    RULE_HAS_DESTINATION = 1 << 1,
};

/* It has no padding, so that it can be compared as bytes. */
struct rule_entry {
    struct rule_terms terms;
    __u8 action; /* enum rule_action */
    __u8 is_dry_run;
    __u16 slot;
    struct rule_prefix source;
    struct rule_prefix destination;
    /* For a limit, in ticks: what a packet costs, and how much may be owed before one. */
    __u64 interval;
    __u64 tolerance;
    __u64 salt; /* tells this rule's sources from those of any other, past or present */
    __u8 is_per_source;
    __u8 ipv4_bits;
    __u8 ipv6_bits;
    /* Only editors read the rest. */
    __u8 prefixes; /* enum rule_prefixes */
    __u32 id;
    __u32 rate;
    __u32 burst;
};

/* The value of the map `rule_banks`. */
struct rule_bank {
    __u32 count;
    __u32 can_drop; /* some rule does */
    /* The entries of `rule_sources` and of `rule_datagrams`, less one. */
    __u32 source_set_mask;
    __u32 datagram_mask;
    __u64 key[2];
    __u32 last_id;
    __u32 unused;
    struct rule_entry entries[RULES_MAX];
};

/* The value of the map `rule_counts`, by slot. */
struct rule_counts {
    __u64 packets;
    __u64 bytes;
    __u64 dropped;
    __u64 would_drop; /* in a dry run */
};

/* The value of the map `rule_buckets`, by slot. It has a cache line to itself. */
struct rule_bucket {
    __u64 paid_until; /* in ticks since boot */
    __u64 unused[7];
};

/* The value of the map `rule_sources`. */
struct rule_source_set {
    struct rule_source {
        __u64 hash;
        __u64 paid_until;
    } ways[RULE_SOURCE_WAYS];
};

/* The value of the map `rule_datagrams`: what a first fragment showed. */
struct rule_datagram {
    __u32 hash;
    struct rule_terms terms;
};
