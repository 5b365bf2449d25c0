/* SPDX-License-Identifier: MIT */
#include "pillion/onward/vlans.h"

#include <errno.h>

#include "host/generic_netlink.h"
#include "host/stacking.h"

struct search {
    struct vlans *vlans;
    int ifindex;
};

static int take_link(const struct nlmsghdr *message, void *context)
{
    const struct search *search = context;
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
    const struct nlattr *promiscuity = netlink_find(message, sizeof(*link), IFLA_PROMISCUITY);
    const struct nlattr *info = netlink_find(message, sizeof(*link), IFLA_LINKINFO);
    const struct stacking stacking = stacking_parse(message);

    if (link->ifi_index == search->ifindex && promiscuity)
        search->vlans->is_promiscuous = mnl_attr_get_u32(promiscuity) > 0;
    if (stacking.kind && strcmp(stacking.kind, "vlan") == 0 &&
        (int)stacking.parent == search->ifindex) {
        const struct nlattr *id =
            netlink_find_nested(netlink_find_nested(info, IFLA_INFO_DATA), IFLA_VLAN_ID);
        if (id)
            search->vlans->has_device[mnl_attr_get_u16(id) % SCRUB_VLAN_IDS] = true;
    }
    return MNL_CB_OK;
}

int vlans_read(struct vlans *vlans, int ifindex)
{
    static struct netlink netlink;
    int error = netlink_open(&netlink, 0);

    *vlans = (struct vlans){0};
    if (!error) {
        netlink_begin(&netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
        error = netlink_ask(&netlink, take_link, &(struct search){vlans, ifindex});
    }
    netlink_close(&netlink);
    return error == -EINTR ? 0 : error;
}
