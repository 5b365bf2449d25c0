/* SPDX-License-Identifier: MIT */
/* The ordered rules (docs/rules.md). Errors are negative errno values. */
#pragma once

#include "guard/edition.h"
#include "host/prefix.h"
#include "rule_layout.h"
#include "xdp/load.h"

enum {
    RULE_ANY_PROTOCOL = -1,
    RULE_MAX_RATE = 1000000000,
    RULE_DEFAULT_IPV4_BITS = 32,
    RULE_DEFAULT_IPV6_BITS = 64,
};

/* Start from rule_blank(), or get one from rule_parse (pillion/rule/rule_text.h). */
struct rule {
    uint32_t id; /* 0 for a new rule, until rules_commit */
    enum rule_action action;
    bool is_dry_run;

    int protocol;
    bool has_source;
    bool has_destination;
    bool has_ports; /* which only TCP and UDP have */
    struct prefix source;
    struct prefix destination;
    struct rule_range source_port;
    struct rule_range destination_port;
    struct rule_range length;
    uint8_t tcp_set;
    uint8_t tcp_clear;

    uint32_t rate; /* a limit's */
    uint32_t burst;
    bool is_per_source;
    uint8_t ipv4_bits; /* that tell sources apart */
    uint8_t ipv6_bits;

    struct rule_counts counts;
};

/* It drops everything. */
struct rule rule_blank(void);

/* A private copy, in order. Change `count` and `items` at will. It is large: make it static. */
struct rule_set {
    unsigned count;
    struct rule items[RULES_MAX];

    const struct parts *parts;
    struct edition edition;
};

/* Copies what is in force, which is nothing if the stage is off. It needs no rules_close. */
int rules_copy(const struct parts *parts, struct rule_set *rules);

/*
 * The same, but other editors wait until rules_close, which must follow also a failure. It needs
 * STAGE_RULES. -EBUSY while a change is on trial.
 */
int rules_edit(const struct parts *parts, struct rule_set *rules);
void rules_close(struct rule_set *rules);

/*
 * Puts the copy in force at once; unless `trial_ns` is 0, only for that time (edition.h). A rule
 * that is in force under its id keeps its counters and its limit's state, if at most `is_dry_run`
 * has changed. Any other starts from its `counts`. -EEXIST if two have one id.
 */
int rules_commit(struct rule_set *rules, uint64_t trial_ns);

/* The rule that may drop segments of this open TCP connection, else its lowest limit, or NULL. */
const struct rule *rules_threat(const struct rule_set *rules, const struct flow *connection);

/* The cause and cure of an error from these calls. */
const char *rules_explain(int error);

/* Sizes the stage's maps, when it is turned on. */
void rules_plan(struct recipe *recipe);
