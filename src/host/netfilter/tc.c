/* SPDX-License-Identifier: MIT */
/* Traffic control on the interface: XDP runs before it, and AF_XDP sends past it. */
#include "host/netfilter/walk.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/pkt_sched.h>
#include <stdio.h>

enum {
    /* BPF_TCX_INGRESS and BPF_TCX_EGRESS, of Linux 6.6. */
    TCX_INGRESS = 46,
    TCX_EGRESS = 47,
};

struct reading {
    struct netfilter *netfilter;
    bool outgoing;
    bool has_ingress;
    bool has_egress;
};

static void add(struct netfilter *netfilter, enum bypass_source source, bool outgoing,
                const char *kind)
{
    for (unsigned i = 0; i < netfilter->tc_count; i++) {
        const struct tc_finding *old = &netfilter->tc[i];
        if (old->source == source && old->outgoing == outgoing && strcmp(old->kind, kind) == 0)
            return;
    }
    if (netfilter->tc_count == MAX_TC_FINDINGS)
        return;
    struct tc_finding *found = &netfilter->tc[netfilter->tc_count++];
    *found = (struct tc_finding){.source = source, .outgoing = outgoing};
    snprintf(found->kind, sizeof(found->kind), "%s", kind);
}

static int take_qdisc(const struct nlmsghdr *message, void *context)
{
    /* The others only order what would queue anyway, and every interface has one of them. */
    static const char *const shapers[] = {"tbf",   "htb", "hfsc", "cbq",   "cake",
                                          "netem", "cbs", "etf",  "taprio"};
    struct reading *reading = context;
    const struct tcmsg *header = mnl_nlmsg_get_payload(message);
    const char *kind = attribute_text(netlink_find(message, sizeof(*header), TCA_KIND));

    if (header->tcm_ifindex != reading->netfilter->device.index)
        return MNL_CB_OK;
    reading->has_ingress |= header->tcm_parent == TC_H_INGRESS;
    reading->has_egress |= strcmp(kind, "clsact") == 0;
    for (size_t i = 0; i < sizeof(shapers) / sizeof(*shapers); i++)
        if (strcmp(kind, shapers[i]) == 0)
            add(reading->netfilter, BYPASS_TC_QDISC, true, kind);
    return MNL_CB_OK;
}

static int take_filter(const struct nlmsghdr *message, void *context)
{
    struct reading *reading = context;
    const struct tcmsg *header = mnl_nlmsg_get_payload(message);
    uint16_t protocol = be16toh(TC_H_MIN(header->tcm_info));

    if (protocol == ETH_P_ALL || protocol == ETH_P_IP || protocol == ETH_P_IPV6)
        add(reading->netfilter, BYPASS_TC_FILTER, reading->outgoing,
            attribute_text(netlink_find(message, sizeof(*header), TCA_KIND)));
    return MNL_CB_OK;
}

static int dump(struct reading *reading, uint16_t type, uint32_t parent, mnl_cb_t callback)
{
    struct netlink *netlink = reading->netfilter->netlink;
    struct tcmsg *header =
        mnl_nlmsg_get_payload(netlink_begin(netlink, type, NLM_F_DUMP, sizeof(*header)));
    header->tcm_ifindex = reading->netfilter->device.index;
    header->tcm_parent = parent;
    int error = netlink_ask(netlink, callback, reading);
    /* A kernel without traffic control has none to bypass. */
    return error == -EINTR || error == -EOPNOTSUPP ? 0 : error;
}

static void read_programs(struct netfilter *netfilter, bool outgoing)
{
    uint32_t count = 0;
    int error = bpf_prog_query(netfilter->device.index,
                               (enum bpf_attach_type)(outgoing ? TCX_EGRESS : TCX_INGRESS), 0, NULL,
                               NULL, &count);
    if (error == -EPERM)
        netfilter->errors[BYPASS_TCX] = error;
    else if (!error && count > 0)
        add(netfilter, BYPASS_TCX, outgoing, "program");
}

void tc_read(struct netfilter *netfilter)
{
    struct reading reading = {.netfilter = netfilter};
    int error = netlink_open(netfilter->netlink, 0);
    if (!error)
        error = dump(&reading, RTM_GETQDISC, 0, take_qdisc);
    netfilter->errors[BYPASS_TC_QDISC] = error;

    if (!error && reading.has_ingress)
        error =
            dump(&reading, RTM_GETTFILTER, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS), take_filter);
    reading.outgoing = true;
    if (!error && reading.has_egress)
        error =
            dump(&reading, RTM_GETTFILTER, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS), take_filter);
    netfilter->errors[BYPASS_TC_FILTER] = error;
    netlink_close(netfilter->netlink);

    read_programs(netfilter, false);
    read_programs(netfilter, true);
}
