/* SPDX-License-Identifier: MIT */
#include "host/netfilter/walk.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void probe_connection(struct netfilter *netfilter, struct probe probe, bypass_fn *report,
                             void *context)
{
    probe.opening = true;
    walk_base_chains(netfilter, &probe, report, context);
    probe.opening = false;
    walk_base_chains(netfilter, &probe, report, context);
    probe.outgoing = true;
    walk_base_chains(netfilter, &probe, report, context);
}

void netfilter_find(struct netfilter *netfilter, const struct ip_address *address, uint16_t port,
                    bypass_fn *report, void *context)
{
    netfilter->searches++;
    if (!ip_is_any(address)) {
        struct probe probe = {.v6 = !ip_is_v4(address), .address = address, .port = port};
        probe_connection(netfilter, probe, report, context);
    }
    for (int v6 = 0; ip_is_any(address) && v6 <= !ip_is_v4(address); v6++) {
        unsigned count = netfilter->address_counts[v6];
        struct probe probe = {.v6 = v6, .port = port};
        /* With none, one is likely still to come. */
        if (count == 0 || count > PROBED_ADDRESSES)
            probe_connection(netfilter, probe, report, context);
        for (unsigned i = 0; i < count && count <= PROBED_ADDRESSES; i++) {
            probe.address = &netfilter->addresses[v6][i];
            probe_connection(netfilter, probe, report, context);
        }
    }
    for (unsigned i = 0; i < netfilter->tc_count; i++) {
        const struct tc_finding *found = &netfilter->tc[i];
        struct bypass bypass = {
            .source = found->source,
            .effect = found->source == BYPASS_TC_QDISC ? BYPASS_SHAPES : BYPASS_FILTERS,
            .table = found->kind,
            .chain = found->outgoing ? "egress" : "ingress",
        };
        report(context, &bypass);
    }
}

static void note_any(void *any, const struct bypass *bypass)
{
    (void)bypass;
    *(bool *)any = true;
}

struct netfilter *netfilter_read(const struct device *device, const struct address_list *addresses,
                                 unsigned rule_limit)
{
    struct netfilter *netfilter = calloc(1, sizeof(*netfilter));
    struct netlink *netlink = calloc(1, sizeof(*netlink));
    if (!netfilter || !netlink) {
        free(netfilter);
        free(netlink);
        return NULL;
    }
    netfilter->device = *device;
    netfilter->netlink = netlink;
    netfilter->budget = rule_limit;
    for (unsigned i = 0; i < addresses->count; i++) {
        bool v6 = !ip_is_v4(&addresses->addresses[i]);
        unsigned at = netfilter->address_counts[v6]++;
        if (at < PROBED_ADDRESSES)
            netfilter->addresses[v6][at] = addresses->addresses[i];
    }

    tc_read(netfilter);
    nftables_read_base_chains(netfilter);
    iptables_read_base_chains(netfilter, BYPASS_IPTABLES);
    iptables_read_base_chains(netfilter, BYPASS_IP6TABLES);
    bool any = false;
    netfilter_find(netfilter, &(struct ip_address){0}, 0, note_any, &any);
    if (!any) {
        chains_free(netfilter);
        nftables_free_sets(netfilter);
    }

    for (unsigned i = 0; i < LEGACY_TABLES; i++)
        free(netfilter->legacy[i]);
    netlink_close(netlink);
    free(netlink);
    netfilter->netlink = NULL;
    return netfilter;
}

void netfilter_free(struct netfilter *netfilter)
{
    if (!netfilter)
        return;
    chains_free(netfilter);
    nftables_free_sets(netfilter);
    free(netfilter);
}

int netfilter_error(const struct netfilter *netfilter, enum bypass_source source)
{
    return netfilter->errors[source];
}

const char *bypass_source_name(enum bypass_source source)
{
    static const char *const names[BYPASS_SOURCES] = {
        [BYPASS_NFTABLES] = "nftables",          [BYPASS_IPTABLES] = "iptables-legacy",
        [BYPASS_IP6TABLES] = "ip6tables-legacy", [BYPASS_TC_FILTER] = "tc filter",
        [BYPASS_TC_QDISC] = "tc qdisc",          [BYPASS_TCX] = "tcx",
    };
    return names[source];
}

const char *bypass_verb(enum bypass_effect effect)
{
    static const char *const verbs[] = {
        [BYPASS_LOGS] = "log",       [BYPASS_CHANGES] = "mark or change", [BYPASS_SHAPES] = "shape",
        [BYPASS_FILTERS] = "filter", [BYPASS_REDIRECTS] = "redirect",     [BYPASS_DROPS] = "drop",
    };
    return verbs[effect];
}

void bypass_name(const struct bypass *bypass, char *text, size_t size)
{
    const char *source = bypass_source_name(bypass->source);
    bool is_nftables = bypass->source == BYPASS_NFTABLES;
    char rule[40] = "policy";

    if (bypass->source >= BYPASS_TC_FILTER) {
        snprintf(text, size, "%s %s on %s", source, bypass->table, bypass->chain);
        return;
    }
    if (bypass->rule)
        snprintf(rule, sizeof(rule), "rule %s%" PRIu64, is_nftables ? "handle " : "", bypass->rule);
    snprintf(text, size, "%s table %s%s%.64s, chain %.64s, %s", source,
             is_nftables ? bypass->family : "", is_nftables ? " " : "", bypass->table,
             bypass->chain, rule);
}
