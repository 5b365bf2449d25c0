/* SPDX-License-Identifier: MIT */
#include "guard/rules/entry.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "rule_match.h"

enum {
    SHORTEST_SEGMENT = 40,
    LONGEST_SEGMENT = 1500,
};

struct rule rule_blank(void)
{
    return (struct rule){.action = RULE_DROP,
                         .protocol = RULE_ANY_PROTOCOL,
                         .source_port.most = UINT16_MAX,
                         .destination_port.most = UINT16_MAX,
                         .length.most = UINT16_MAX,
                         .ipv4_bits = RULE_DEFAULT_IPV4_BITS,
                         .ipv6_bits = RULE_DEFAULT_IPV6_BITS};
}

static void ask(struct rule_terms *terms, uint32_t mask, uint32_t facts)
{
    terms->mask |= mask;
    terms->facts |= facts;
}

static void ask_for_prefix(struct rule_terms *terms, struct rule_prefix *stored,
                           const struct prefix *prefix)
{
    uint8_t mask[sizeof(stored->mask)] = {0};

    for (unsigned bit = 0; bit < prefix->bits && bit < ADDRESS_BITS; bit++)
        mask[bit / 8] |= 0x80 >> bit % 8;
    memcpy(stored->mask, mask, sizeof(mask));
    memcpy(stored->address, prefix->address.bytes, sizeof(stored->address));
    ask(terms, FACT_IPV6, ip_is_v4(&prefix->address) ? 0 : FACT_IPV6);
}

static struct prefix prefix_from(const struct rule_prefix *stored)
{
    const int bits = __builtin_popcountll(stored->mask[0]) + __builtin_popcountll(stored->mask[1]);
    return (struct prefix){ip_from_v6(stored->address), (uint8_t)bits};
}

struct rule_entry entry_from_rule(const struct rule *rule)
{
    struct rule_entry entry = {
        .id = rule->id,
        .action = rule->action,
        .is_dry_run = rule->is_dry_run,
        .terms = {.source_port = rule->source_port,
                  .destination_port = rule->destination_port,
                  .length = rule->length},
        .prefixes = (rule->has_source ? RULE_HAS_SOURCE : 0) |
                    (rule->has_destination ? RULE_HAS_DESTINATION : 0),
        .rate = rule->rate,
        .burst = rule->burst,
        .is_per_source = rule->is_per_source,
        .ipv4_bits = rule->ipv4_bits,
        .ipv6_bits = rule->ipv6_bits,
    };

    if (rule->protocol == IPPROTO_AH)
        ask(&entry.terms, FACT_AUTHENTICATED, FACT_AUTHENTICATED);
    else if (rule->protocol != RULE_ANY_PROTOCOL)
        ask(&entry.terms, FACT_PROTOCOL, (uint32_t)rule->protocol);
    if (rule->has_ports)
        ask(&entry.terms, FACT_HAS_PORTS, FACT_HAS_PORTS);
    ask(&entry.terms, (uint32_t)(rule->tcp_set | rule->tcp_clear) << FACT_TCP_FLAGS_SHIFT,
        (uint32_t)rule->tcp_set << FACT_TCP_FLAGS_SHIFT);
    if (rule->has_source)
        ask_for_prefix(&entry.terms, &entry.source, &rule->source);
    if (rule->has_destination)
        ask_for_prefix(&entry.terms, &entry.destination, &rule->destination);
    if (rule->rate) {
        entry.interval = (RULE_TICKS_PER_SECOND + rule->rate - 1) / rule->rate;
        entry.tolerance = entry.interval * (rule->burst - 1);
    }
    return entry;
}

static int protocol_in(const struct rule_terms *terms)
{
    if (terms->mask & FACT_AUTHENTICATED)
        return IPPROTO_AH;
    return terms->mask & FACT_PROTOCOL ? (int)(terms->facts & FACT_PROTOCOL) : RULE_ANY_PROTOCOL;
}

struct rule rule_from_entry(const struct rule_entry *entry)
{
    const struct rule_terms *terms = &entry->terms;

    return (struct rule){
        .id = entry->id,
        .action = entry->action,
        .is_dry_run = entry->is_dry_run,
        .protocol = protocol_in(terms),
        .has_source = entry->prefixes & RULE_HAS_SOURCE,
        .has_destination = entry->prefixes & RULE_HAS_DESTINATION,
        .has_ports = terms->mask & FACT_HAS_PORTS,
        .source = prefix_from(&entry->source),
        .destination = prefix_from(&entry->destination),
        .source_port = terms->source_port,
        .destination_port = terms->destination_port,
        .length = terms->length,
        .tcp_set = (uint8_t)(terms->facts >> FACT_TCP_FLAGS_SHIFT),
        .tcp_clear = (uint8_t)((terms->mask & ~terms->facts) >> FACT_TCP_FLAGS_SHIFT),
        .rate = entry->rate,
        .burst = entry->burst,
        .is_per_source = entry->is_per_source,
        .ipv4_bits = entry->ipv4_bits,
        .ipv6_bits = entry->ipv6_bits,
    };
}

/* Any of its segments but the first and the last: with or without PSH, and of any usual length. */
static struct rule_subject subject_of(const struct flow *connection)
{
    struct rule_subject subject = {
        .terms = {.facts = IPPROTO_TCP | FACT_HAS_PORTS | TH_ACK << FACT_TCP_FLAGS_SHIFT |
                           (ip_is_v4(&connection->remote) ? 0 : FACT_IPV6),
                  .mask = ~((uint32_t)TH_PUSH << FACT_TCP_FLAGS_SHIFT),
                  .source_port = {connection->remote_port, connection->remote_port},
                  .destination_port = {connection->local_port, connection->local_port},
                  .length = {SHORTEST_SEGMENT, LONGEST_SEGMENT}}};

    memcpy(subject.source, &connection->remote, sizeof(subject.source));
    memcpy(subject.destination, &connection->local, sizeof(subject.destination));
    return subject;
}

const struct rule *rules_threat(const struct rule_set *rules, const struct flow *connection)
{
    struct rule_subject subject = subject_of(connection);
    const struct rule *limit = NULL;

    for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
        const struct rule_entry entry = entry_from_rule(rule);
        /* A local address that is not known may be any rule's. */
        if (ip_is_any(&connection->local))
            memcpy(subject.destination, entry.destination.address, sizeof(subject.destination));

        const enum rule_fit fit = rule->is_dry_run ? FIT_NO : rule_fit(&entry, &subject);
        if (fit != FIT_NO && rule->action == RULE_DROP)
            return rule;
        if (fit != FIT_NO && rule->action == RULE_LIMIT && (!limit || rule->rate < limit->rate))
            limit = rule;
        if (fit == FIT_YES && rule->action == RULE_PASS)
            break;
    }
    return limit;
}
