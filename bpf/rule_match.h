/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Whether a packet matches a rule. The editor asks too, about the operator's ssh session. */
#pragma once

#include "rule_layout.h"

#include <stdbool.h>

struct rule_subject {
    struct rule_terms terms;
    __u64 source[2];
    __u64 destination[2];
};

enum rule_fit {
    FIT_NO,
    FIT_MAYBE, /* it depends on what the packet does not show */
    FIT_YES,
};

static inline bool ranges_meet(const struct rule_range *a, const struct rule_range *b)
{
    return a->least <= b->most && b->least <= a->most;
}

static inline bool range_holds(const struct rule_range *outer, const struct rule_range *inner)
{
    return outer->least <= inner->least && inner->most <= outer->most;
}

static inline bool rule_prefix_holds(const struct rule_prefix *prefix, const __u64 address[2])
{
    return !(((address[0] ^ prefix->address[0]) & prefix->mask[0]) |
             ((address[1] ^ prefix->address[1]) & prefix->mask[1]));
}

static inline __attribute__((always_inline)) bool rule_may_fit(const struct rule_entry *rule,
                                                               const struct rule_subject *subject)
{
    const struct rule_terms *asked = &rule->terms;
    const struct rule_terms *shown = &subject->terms;

    return !((asked->facts ^ shown->facts) & asked->mask & shown->mask) &&
           ranges_meet(&asked->destination_port, &shown->destination_port) &&
           rule_prefix_holds(&rule->source, subject->source) &&
           ranges_meet(&asked->source_port, &shown->source_port) &&
           rule_prefix_holds(&rule->destination, subject->destination) &&
           ranges_meet(&asked->length, &shown->length);
}

static inline enum rule_fit rule_fit(const struct rule_entry *rule,
                                     const struct rule_subject *subject)
{
    const struct rule_terms *asked = &rule->terms;
    const struct rule_terms *shown = &subject->terms;

    if (!rule_may_fit(rule, subject))
        return FIT_NO;
    return !(asked->mask & ~shown->mask) &&
                   range_holds(&asked->destination_port, &shown->destination_port) &&
                   range_holds(&asked->source_port, &shown->source_port) &&
                   range_holds(&asked->length, &shown->length)
               ? FIT_YES
               : FIT_MAYBE;
}
