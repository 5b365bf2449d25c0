/* SPDX-License-Identifier: MIT */
#include "host/stacking.h"

#include "host/netlink.h"
#include "wire/bytes.h"

#include <linux/if_vlan.h>
#include <stdlib.h>
#include <string.h>

/*
 * A bond does accept native XDP, but runs it on its ports, from where the kernel lets no frame
 * into a socket that is bound to the bond (xsk_rcv_check).
 */
static const char *const stacked_kinds[] = {
    "bond",    "bridge",      "geneve", "gretap", "ip6gretap", "ipvlan", "macsec",
    "macvlan", "openvswitch", "team",   "vlan",   "vxlan",     NULL,
};

/* Not a VRF, whose members keep their own addresses. */
static const char *const master_kinds[] = {"bond", "bridge", "openvswitch", "team", NULL};

static uint32_t number_in(const struct nlmsghdr *link, uint16_t type)
{
    const struct nlattr *attribute = netlink_find(link, sizeof(struct ifinfomsg), type);
    return attribute ? mnl_attr_get_u32(attribute) : 0;
}

static const char *match(const struct nlattr *kind, const char *const *kinds)
{
    for (; kind && *kinds; kinds++)
        if (strcmp(mnl_attr_get_str(kind), *kinds) == 0)
            return *kinds;
    return NULL;
}

static bool keeps_tags(const struct nlattr *vlan_data)
{
    const struct nlattr *attribute = netlink_find_nested(vlan_data, IFLA_VLAN_FLAGS);
    const struct ifla_vlan_flags *flags = attribute ? mnl_attr_get_payload(attribute) : NULL;
    /* The kernel leaves the attribute out when no flag is set. */
    return !flags || !(flags->flags & VLAN_FLAG_REORDER_HDR);
}

struct stacking stacking_parse(const struct nlmsghdr *link)
{
    const struct nlattr *info = netlink_find(link, sizeof(struct ifinfomsg), IFLA_LINKINFO);
    struct stacking stacking = {
        .kind = match(netlink_find_nested(info, IFLA_INFO_KIND), stacked_kinds),
        .master_kind = match(netlink_find_nested(info, IFLA_INFO_SLAVE_KIND), master_kinds),
    };

    /* A frame keeps its parent's queue number, if this device has such a queue. */
    if (stacking.kind) {
        stacking.receive_queues = number_in(link, IFLA_NUM_RX_QUEUES);
        stacking.queues = min_u32(stacking.receive_queues, number_in(link, IFLA_NUM_TX_QUEUES));
        if (!netlink_find(link, sizeof(struct ifinfomsg), IFLA_LINK_NETNSID))
            stacking.parent = number_in(link, IFLA_LINK);
    }
    if (stacking.kind && strcmp(stacking.kind, "vlan") == 0)
        stacking.keeps_vlan_tags = keeps_tags(netlink_find_nested(info, IFLA_INFO_DATA));
    if (stacking.master_kind)
        if_indextoname(number_in(link, IFLA_MASTER), stacking.master);
    return stacking;
}

static int take_link(const struct nlmsghdr *link, void *stacking)
{
    *(struct stacking *)stacking = stacking_parse(link);
    return MNL_CB_OK;
}

struct stacking stacking_read(const char *name)
{
    struct stacking stacking = {0};
    struct netlink *netlink = calloc(1, sizeof(*netlink));
    if (!netlink)
        return stacking;
    if (netlink_open(netlink, 0) == 0) {
        struct nlmsghdr *request = netlink_begin(netlink, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
        mnl_attr_put_strz(request, IFLA_IFNAME, name);
        netlink_ask(netlink, take_link, &stacking);
    }
    netlink_close(netlink);
    free(netlink);
    return stacking;
}
