/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The rules: the first that drops or passes a frame decides. See docs/rules.md. */
#pragma once

#include "constants.h"
#include "edition.h"
#include "packet.h"
#include "rule_limit.h"
#include "rule_subject.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

EDITION_MAPS(rule);

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, EDITION_BANKS);
    __type(key, __u32);
    __type(value, struct rule_bank);
} rule_banks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, RULE_SLOTS);
    __type(key, __u32);
    __type(value, struct rule_counts);
} rule_counts SEC(".maps");

struct rule_walk {
    struct rule_subject subject;
    __u32 bank;
    __u32 length;
    enum reason reason;
    __u32 is_stray;      /* a later fragment whose first has not been seen */
    __u32 may_be_wanted; /* a stray that a rule would pass, if its first fragment fits */
};

struct rule_search {
    const struct rule_bank *bank;
    struct rule_walk walk;
};

enum {
    WALK_ON = 0,
    WALK_ENDS = 1,
    /* A call costs as much as several comparisons. */
    RULES_PER_CALL = 16,
};

static __always_inline bool is_spared_as_stray(const struct rule_walk *walk)
{
    const __u64 interval = RULE_TICKS_PER_SECOND / RULE_STRAYS_A_SECOND;
    return walk->may_be_wanted &&
           pay_in_slot(RULE_SLOT_STRAYS, interval, RULE_TICKS_PER_SECOND - interval);
}

static __always_inline int decide(struct rule_walk *walk, const struct rule_entry *rule,
                                  enum reason reason)
{
    const __u32 slot = rule->slot;
    struct rule_counts *counts = bpf_map_lookup_elem(&rule_counts, &slot);

    if (counts) {
        counts->packets++;
        counts->bytes += walk->length;
        if (reason != REASON_NONE && rule->is_dry_run)
            counts->would_drop++;
        else if (reason != REASON_NONE)
            counts->dropped++;
    }
    if (rule->is_dry_run || (rule->action == RULE_LIMIT && reason == REASON_NONE))
        return WALK_ON;
    walk->reason = reason;
    return WALK_ENDS;
}

int try_rule(struct rule_walk *walk, __u32 index);

/* Acts on a rule that may fit. */
__noinline int try_rule(struct rule_walk *walk, __u32 index)
{
    if (!(stages & STAGE_RULES) || !walk)
        return WALK_ENDS;
    const __u32 number = walk->bank;
    const struct rule_bank *bank = bpf_map_lookup_elem(&rule_banks, &number);
    if (!bank)
        return WALK_ENDS;
    const struct rule_entry *rule = &bank->entries[index % RULES_MAX];
    const bool is_certain = rule_fit(rule, &walk->subject) == FIT_YES;

    /* A packet gains nothing by hiding. A stray cannot help it, and is of no use on its own. */
    if (!is_certain && (walk->is_stray || rule->action == RULE_PASS)) {
        if (walk->is_stray && rule->action == RULE_PASS && !rule->is_dry_run)
            walk->may_be_wanted = true;
        return WALK_ON;
    }
    if (rule->action == RULE_LIMIT)
        return decide(walk, rule,
                      is_within_limit(bank, rule, &walk->subject) ? REASON_NONE : REASON_LIMIT);
    if (rule->action == RULE_PASS || (!rule->is_dry_run && is_spared_as_stray(walk)))
        return decide(walk, rule, REASON_NONE);
    return decide(walk, rule, is_certain ? REASON_RULE : REASON_HIDDEN);
}

static long try_some_rules(__u32 call, void *context)
{
    struct rule_search *search = context;
    const __u32 first = call * RULES_PER_CALL % RULES_MAX;
    const struct rule_entry *rules = &search->bank->entries[first];
    const __u32 left = search->bank->count - first;

#pragma unroll
    for (__u32 i = 0; i < RULES_PER_CALL; i++) {
        if (i == left || (rule_may_fit(&rules[i], &search->walk.subject) &&
                          try_rule(&search->walk, first + i) != WALK_ON))
            return WALK_ENDS;
    }
    return WALK_ON;
}

int apply_rules(struct xdp_md *frame, const struct packet *packet);

/* Gives an enum reason. Being global, it is verified once, however the frame was parsed. */
__noinline int apply_rules(struct xdp_md *frame, const struct packet *packet)
{
    if (!(stages & STAGE_RULES) || !packet || is_neighbour_discovery(frame, packet))
        return REASON_NONE;
    const __u32 number = bank_in_force(&rule_edition);
    const struct rule_bank *bank = bpf_map_lookup_elem(&rule_banks, &number);
    if (!bank || !bank->count)
        return REASON_NONE;
    if (!packet->destination.ip_version)
        return packet->traits & TRAIT_HIDES_ADDRESSES && bank->can_drop ? REASON_HIDDEN
                                                                        : REASON_NONE;

    struct rule_search search = {bank,
                                 {.bank = number, .length = packet->length, .reason = REASON_NONE}};
    struct rule_walk *walk = &search.walk;
    show_subject(frame, packet, &walk->subject);
    if (packet->traits & (TRAIT_FIRST_FRAGMENT | TRAIT_LATER_FRAGMENT) &&
        !(packet->traits & TRAIT_REWRITES_HEADERS))
        walk->is_stray =
            !share_terms(bank, packet, &walk->subject) && packet->traits & TRAIT_LATER_FRAGMENT;
    bpf_loop((bank->count + RULES_PER_CALL - 1) / RULES_PER_CALL, try_some_rules, &search, 0);
    return walk->reason;
}
