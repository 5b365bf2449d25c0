/* SPDX-License-Identifier: MIT */
#include "host/device.h"

#include <errno.h>
#include <net/if_arp.h>
#include <stdio.h>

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
        .mtu = mtu ? mnl_attr_get_u32(mtu) : 0,
        .is_ethernet =
            link->ifi_type == ARPHRD_ETHER && mac && mnl_attr_get_payload_len(mac) == MAC_SIZE,
        .is_up = link->ifi_flags & IFF_UP,
        .has_carrier = !carrier || mnl_attr_get_u8(carrier),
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

static int read_address(const struct nlmsghdr *message, void *context)
{
    struct address_list *list = context;
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    bool unusable = header->ifa_flags & IFA_F_DADFAILED ||
                    (header->ifa_flags & (IFA_F_TENTATIVE | IFA_F_OPTIMISTIC)) == IFA_F_TENTATIVE;
    struct ip_address address;

    /* On a point-to-point link, IFA_ADDRESS is the peer's. */
    if (unusable ||
        !(netlink_get_address(netlink_find(message, sizeof(*header), IFA_LOCAL), 0, &address) ||
          netlink_get_address(netlink_find(message, sizeof(*header), IFA_ADDRESS), 0, &address)))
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
        struct nlmsghdr *request =
            netlink_begin(netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
        ((struct ifaddrmsg *)mnl_nlmsg_get_payload(request))->ifa_index = (uint32_t)index;
        error = netlink_ask(netlink, read_address, list);
    }
    /* Under ceaseless changes, a list that may be off by a few is better than none. */
    return error == -EINTR ? 0 : error;
}

bool address_list_has(const struct address_list *list, const struct ip_address *address)
{
    for (unsigned i = 0; i < list->count; i++)
        if (ip_equal(&list->addresses[i], address))
            return true;
    return false;
}
