/* SPDX-License-Identifier: MIT */
#include "host/rules.h"

#include <errno.h>
#include <linux/fib_rules.h>

/* FRA_SPORT_MASK and FRA_DPORT_MASK of Linux 6.15. */
enum {
    SOURCE_PORT_MASK = 28,
    DESTINATION_PORT_MASK = 29
};

static void add_edge(struct port_edges *edges, uint16_t port)
{
    for (unsigned i = 0; i < edges->count; i++)
        if (edges->ports[i] == port)
            return;
    if (edges->count == RULES_MAX_PORT_EDGES)
        edges->each_port_differs = true;
    else
        edges->ports[edges->count++] = port;
}

static void read_ports(struct port_edges *edges, const struct nlmsghdr *message,
                       uint16_t range_type, uint16_t mask_type)
{
    const struct nlattr *range = netlink_find(message, sizeof(struct fib_rule_hdr), range_type);
    const struct nlattr *mask = netlink_find(message, sizeof(struct fib_rule_hdr), mask_type);
    if (!range)
        return;
    const struct fib_rule_port_range *ports = mnl_attr_get_payload(range);
    add_edge(edges, ports->start);
    add_edge(edges, (uint16_t)(ports->end + 1));
    edges->each_port_differs |= mask && mnl_attr_get_u16(mask) != UINT16_MAX;
}

static int read_rule(const struct nlmsghdr *message, void *context)
{
    struct rules *rules = context;
    read_ports(&rules->local, message, FRA_SPORT_RANGE, SOURCE_PORT_MASK);
    read_ports(&rules->remote, message, FRA_DPORT_RANGE, DESTINATION_PORT_MASK);
    if (netlink_find(message, sizeof(struct fib_rule_hdr), FRA_UID_RANGE))
        rules->name_users = true;
    return MNL_CB_OK;
}

void rules_read(struct rules *rules, struct netlink *netlink)
{
    *rules = (struct rules){.are_known = true};
    netlink_begin(netlink, RTM_GETRULE, NLM_F_DUMP, sizeof(struct fib_rule_hdr));
    int error = netlink_ask(netlink, read_rule, rules);
    if (error && error != -EOPNOTSUPP) /* a kernel without rules */
        rules->name_users = rules->local.each_port_differs = rules->remote.each_port_differs = true;
}
