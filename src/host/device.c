/* SPDX-License-Identifier: MIT */
#include "host/device.h"

#include "host/prefix.h"

#include <errno.h>
#include <linux/ipv6.h>
#include <net/if_arp.h>
#include <stdio.h>

static int read_vrf(const struct nlmsghdr *message)
{
    const struct nlattr *master = netlink_find(message, sizeof(struct ifinfomsg), IFLA_MASTER);
    const struct nlattr *kind = netlink_find_nested(
        netlink_find(message, sizeof(struct ifinfomsg), IFLA_LINKINFO), IFLA_INFO_SLAVE_KIND);
    bool is_in_vrf = master && kind && strcmp(mnl_attr_get_str(kind), "vrf") == 0;
    return is_in_vrf ? (int)mnl_attr_get_u32(master) : 0;
}

static uint32_t read_ipv6_mtu(const struct nlmsghdr *message)
{
    const struct nlattr *families = netlink_find(message, sizeof(struct ifinfomsg), IFLA_AF_SPEC);
    const struct nlattr *settings =
        netlink_find_nested(netlink_find_nested(families, AF_INET6), IFLA_INET6_CONF);
    return settings ? ((const uint32_t *)mnl_attr_get_payload(settings))[DEVCONF_MTU6] : 0;
}

static int read_link(const struct nlmsghdr *message, void *context)
{
    struct device *device = context;
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
    const struct nlattr *name = netlink_find(message, sizeof(*link), IFLA_IFNAME);
    const struct nlattr *mtu = netlink_find(message, sizeof(*link), IFLA_MTU);
    const struct nlattr *mac = netlink_find(message, sizeof(*link), IFLA_ADDRESS);
    const struct nlattr *carrier = netlink_find(message, sizeof(*link), IFLA_CARRIER);

    *device = (struct device){
        .index = link->ifi_index,
        .vrf = read_vrf(message),
        .mtu = mtu ? mnl_attr_get_u32(mtu) : 0,
        .ipv6_mtu = read_ipv6_mtu(message),
        .is_ethernet =
            link->ifi_type == ARPHRD_ETHER && mac && mnl_attr_get_payload_len(mac) == MAC_SIZE,
        .is_up = link->ifi_flags & IFF_UP,
        .has_carrier = !carrier || mnl_attr_get_u8(carrier),
        .has_xdp = netlink_find_nested(netlink_find(message, sizeof(*link), IFLA_XDP),
                                       IFLA_XDP_PROG_ID) != NULL,
    };
    if (name)
        (void)snprintf(device->name, sizeof(device->name), "%s", mnl_attr_get_str(name));
    if (device->is_ethernet)
        memcpy(device->mac, mnl_attr_get_payload(mac), MAC_SIZE);
    return MNL_CB_OK;
}

int device_read(struct netlink *netlink, int index, struct device *device)
{
    struct nlmsghdr *request = netlink_begin(netlink, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
    ((struct ifinfomsg *)mnl_nlmsg_get_payload(request))->ifi_index = index;
    return netlink_ask(netlink, read_link, device);
}

static bool parse_usable_address(const struct nlmsghdr *message, struct ip_address *address)
{
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    bool unusable = header->ifa_flags & IFA_F_DADFAILED ||
                    (header->ifa_flags & (IFA_F_TENTATIVE | IFA_F_OPTIMISTIC)) == IFA_F_TENTATIVE;
    /* On a point-to-point link, IFA_ADDRESS is the peer's. */
    return !unusable &&
           (netlink_get_address(netlink_find(message, sizeof(*header), IFA_LOCAL), 0, address) ||
            netlink_get_address(netlink_find(message, sizeof(*header), IFA_ADDRESS), 0, address));
}

static int dump_addresses(struct netlink *netlink, int index, mnl_cb_t callback, void *context)
{
    struct nlmsghdr *request =
        netlink_begin(netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
    ((struct ifaddrmsg *)mnl_nlmsg_get_payload(request))->ifa_index = (uint32_t)index;
    return netlink_ask(netlink, callback, context);
}

static int read_address(const struct nlmsghdr *message, void *context)
{
    struct address_list *list = context;
    struct ip_address address;
    if (!parse_usable_address(message, &address))
        return MNL_CB_OK;
    if (list->count == DEVICE_MAX_ADDRESSES)
        list->truncated = true;
    else
        list->addresses[list->count++] = address;
    return MNL_CB_OK;
}

int device_read_addresses(struct netlink *netlink, int index, struct address_list *list)
{
    enum {
        ATTEMPTS = 8
    };
    int error = -EINTR;
    for (int attempt = 0; attempt < ATTEMPTS && error == -EINTR; attempt++) {
        list->count = 0;
        list->truncated = false;
        error = dump_addresses(netlink, index, read_address, list);
    }
    /* Under ceaseless changes, a list that may be off by a few is better than none. */
    return error == -EINTR ? 0 : error;
}

struct search {
    const struct ip_address *wanted;
    bool link_local;
    struct ip_address nearest;
};

static int compare_address(const struct nlmsghdr *message, void *context)
{
    struct search *search = context;
    struct ip_address address;
    if (parse_usable_address(message, &address) && ip_is_v4(&address) == ip_is_v4(search->wanted) &&
        ip_is_link_local_v6(&address) == search->link_local &&
        (ip_is_any(&search->nearest) || ip_common_bits(&address, search->wanted) >
                                            ip_common_bits(&search->nearest, search->wanted)))
        search->nearest = address;
    return MNL_CB_OK;
}

struct ip_address device_nearest_address(struct netlink *netlink, int index,
                                         const struct ip_address *address, bool link_local)
{
    struct search search = {.wanted = address, .link_local = link_local};
    dump_addresses(netlink, index, compare_address, &search);
    return search.nearest;
}

bool address_list_has(const struct address_list *list, const struct ip_address *address)
{
    for (unsigned i = 0; i < list->count; i++)
        if (ip_equal(&list->addresses[i], address))
            return true;
    return false;
}
