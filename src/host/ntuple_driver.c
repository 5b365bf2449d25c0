/* SPDX-License-Identifier: MIT */
#include "host/ntuple_driver.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>

/* By index, since the name may have passed to another interface. */
static int ask(const struct ntuple *ntuple, struct ethtool_rxnfc *command)
{
    struct ifreq request = {.ifr_ifindex = ntuple->ifindex};
    if (ioctl(ntuple->socket, SIOCGIFNAME, &request) < 0)
        return -errno;
    request.ifr_data = (void *)command;
    return ioctl(ntuple->socket, SIOCETHTOOL, &request) < 0 ? -errno : 0;
}

/* By port alone: i40e wants all rules of a flow type to match the same fields. */
static struct ethtool_rx_flow_spec specify(const struct ntuple_rule *rule)
{
    struct ethtool_rx_flow_spec spec;

    memset(&spec, 0, sizeof(spec));
    spec.location = rule->location;
    spec.ring_cookie = rule->queue;
    if (rule->ip_version == 4) {
        spec.flow_type = TCP_V4_FLOW;
        spec.h_u.tcp_ip4_spec.pdst = htons(rule->port);
        spec.m_u.tcp_ip4_spec.pdst = UINT16_MAX;
    } else {
        spec.flow_type = TCP_V6_FLOW;
        spec.h_u.tcp_ip6_spec.pdst = htons(rule->port);
        spec.m_u.tcp_ip6_spec.pdst = UINT16_MAX;
    }
    return spec;
}

/* Some drivers set FLOW_EXT on every rule that they report. */
static bool match_alike(const struct ethtool_rx_flow_spec *ours,
                        const struct ethtool_rx_flow_spec *found)
{
    static const struct ethtool_flow_ext nothing;

    if ((found->flow_type & ~FLOW_EXT) != ours->flow_type ||
        memcmp(found->m_ext.h_dest, nothing.h_dest, sizeof(nothing.h_dest)) != 0 ||
        found->m_ext.vlan_etype || found->m_ext.vlan_tci || found->m_ext.data[0] ||
        found->m_ext.data[1])
        return false;
    for (size_t i = 0; i < sizeof(ours->m_u.hdata); i++)
        if (found->m_u.hdata[i] != ours->m_u.hdata[i] ||
            (found->h_u.hdata[i] & found->m_u.hdata[i]) != ours->h_u.hdata[i])
            return false;
    return true;
}

/* 1 if the rule at that location matches the same frames, with its action in `cookie`. */
static int compare(const struct ntuple *ntuple, const struct ntuple_rule *rule, uint32_t location,
                   uint64_t *cookie)
{
    const struct ethtool_rx_flow_spec ours = specify(rule);
    struct ethtool_rxnfc command = {.cmd = ETHTOOL_GRXCLSRULE, .fs.location = location};
    const int error = ask(ntuple, &command);

    if (error)
        return error == -EINVAL || error == -ENOENT ? 0 : error;
    *cookie = command.fs.ring_cookie;
    return match_alike(&ours, &command.fs);
}

bool ntuple_driver_has_rules(const struct ntuple *ntuple)
{
    struct ethtool_rxnfc command = {.cmd = ETHTOOL_GRXCLSRLCNT};
    return ask(ntuple, &command) == 0;
}

static int descending(const void *a, const void *b)
{
    const uint32_t first = *(const uint32_t *)a;
    const uint32_t second = *(const uint32_t *)b;
    return (first < second) - (first > second);
}

/* Inserting replaces whatever is there. The last free place also has the lowest priority. */
static int choose_location(struct ethtool_rxnfc *all, struct ntuple_rule *rule)
{
    uint32_t end = (uint32_t)all->data & ~RX_CLS_LOC_SPECIAL;

    qsort(all->rule_locs, all->rule_cnt, sizeof(*all->rule_locs), descending);
    for (uint32_t i = 0; i < all->rule_cnt && end > 0; i++)
        end -= all->rule_locs[i] == end - 1;
    if (end == 0)
        return -ENOSPC;
    rule->location = end - 1;
    return 0;
}

int ntuple_driver_find(const struct ntuple *ntuple, struct ntuple_rule *rule)
{
    struct ethtool_rxnfc count = {.cmd = ETHTOOL_GRXCLSRLCNT};
    int result = ask(ntuple, &count);
    if (result)
        return result;
    struct ethtool_rxnfc *all = calloc(1, sizeof(*all) + count.rule_cnt * sizeof(*all->rule_locs));
    if (!all)
        return -ENOMEM;
    all->cmd = ETHTOOL_GRXCLSRLALL;
    all->rule_cnt = count.rule_cnt;
    result = ask(ntuple, all);

    for (uint32_t i = 0; result == 0 && i < all->rule_cnt; i++) {
        uint64_t cookie = 0;
        result = compare(ntuple, rule, all->rule_locs[i], &cookie);
        if (result == 1) {
            rule->location = all->rule_locs[i];
            /* Dropping, and a virtual function's queue, are no queue of ours. */
            rule->queue = cookie > UINT32_MAX ? UINT32_MAX : (uint32_t)cookie;
        }
    }
    if (result == 0 && count.data & RX_CLS_LOC_SPECIAL)
        rule->location = RX_CLS_LOC_ANY;
    else if (result == 0)
        result = choose_location(all, rule);
    free(all);
    return result;
}

int ntuple_driver_insert(const struct ntuple *ntuple, struct ntuple_rule *rule)
{
    struct ethtool_rxnfc command = {.cmd = ETHTOOL_SRXCLSRLINS, .fs = specify(rule)};
    const int error = ask(ntuple, &command);
    if (!error)
        rule->location = command.fs.location;
    return error;
}

int ntuple_driver_delete(const struct ntuple *ntuple, const struct ntuple_rule *rule)
{
    uint64_t cookie = 0;
    const int result = compare(ntuple, rule, rule->location, &cookie);
    if (result != 1 || cookie != rule->queue)
        return result < 0 && result != -ENODEV ? result : 0;
    struct ethtool_rxnfc command = {.cmd = ETHTOOL_SRXCLSRLDEL, .fs.location = rule->location};
    return ask(ntuple, &command);
}
