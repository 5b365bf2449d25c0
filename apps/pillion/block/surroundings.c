/* SPDX-License-Identifier: MIT */
#include "pillion/block/surroundings.h"

#include <errno.h>

#include "host/netlink.h"
#include "host/stacking.h"
#include "pillion/block/prefix_text.h"

enum {
    MAX_STACKED = 256
};

struct survey {
    struct surroundings *surroundings;
    unsigned devices[MAX_STACKED];
    unsigned device_count;
};

static bool has_device(const struct survey *survey, unsigned index)
{
    for (unsigned i = 0; i < survey->device_count; i++)
        if (survey->devices[i] == index)
            return true;
    return false;
}

static void add_device(struct survey *survey, unsigned index)
{
    if (index && survey->device_count < MAX_STACKED && !has_device(survey, index))
        survey->devices[survey->device_count++] = index;
}

static void add_landmark(struct surroundings *all, struct prefix prefix, bool is_gateway)
{
    prefix = prefix_around(&prefix.address, prefix.bits);
    for (const struct landmark *known = all->landmarks; known < all->landmarks + all->count;
         known++)
        if (prefix_equal(&known->prefix, &prefix) && known->is_gateway == is_gateway)
            return;
    if (all->count < MAX_LANDMARKS)
        all->landmarks[all->count++] = (struct landmark){prefix, is_gateway};
}

static int take_link(const struct nlmsghdr *message, void *survey)
{
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
    const struct stacking stacking = stacking_parse(message);

    if (has_device(survey, stacking.parent))
        add_device(survey, (unsigned)link->ifi_index);
    if (stacking.master_kind && has_device(survey, (unsigned)link->ifi_index))
        add_device(survey, if_nametoindex(stacking.master));
    return MNL_CB_OK;
}

static int take_address(const struct nlmsghdr *message, void *context)
{
    struct survey *survey = context;
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    struct ip_address address;

    if (has_device(survey, header->ifa_index) &&
        netlink_get_address(netlink_find(message, sizeof(*header), IFA_ADDRESS), 0, &address) &&
        !ip_is_link_local_v6(&address))
        add_landmark(survey->surroundings, prefix_of(&address, header->ifa_prefixlen), false);
    return MNL_CB_OK;
}

static void take_gateway(struct survey *survey, unsigned device, const void *attributes,
                         size_t size)
{
    const struct nlattr *attribute;
    struct ip_address address;

    if (!has_device(survey, device))
        return;
    for (attribute = attributes; mnl_attr_ok(attribute, (int)size);
         attribute = mnl_attr_next(attribute)) {
        const uint16_t type = mnl_attr_get_type(attribute);
        if ((type == RTA_GATEWAY || type == RTA_VIA) &&
            netlink_get_address(attribute, type == RTA_VIA ? sizeof(struct rtvia) : 0, &address))
            add_landmark(survey->surroundings, (struct prefix){address, ADDRESS_BITS}, true);
        size -= MNL_ALIGN(mnl_attr_get_len(attribute));
    }
}

static int take_route(const struct nlmsghdr *message, void *survey)
{
    const size_t header = sizeof(struct rtmsg);
    const struct nlattr *device = netlink_find(message, header, RTA_OIF);
    const struct nlattr *paths = netlink_find(message, header, RTA_MULTIPATH);

    if (device)
        take_gateway(survey, mnl_attr_get_u32(device),
                     mnl_nlmsg_get_payload_offset(message, header),
                     mnl_nlmsg_get_payload_len(message) - header);
    for (size_t at = 0; paths && at < mnl_attr_get_payload_len(paths);) {
        const struct rtnexthop *path = (void *)((char *)mnl_attr_get_payload(paths) + at);
        take_gateway(survey, (unsigned)path->rtnh_ifindex, path + 1,
                     path->rtnh_len - sizeof(*path));
        at += MNL_ALIGN(path->rtnh_len);
    }
    return MNL_CB_OK;
}

/* A dump that a change has interrupted is good enough for a warning. */
static int dump(struct netlink *netlink, uint16_t type, size_t header_size, mnl_cb_t take,
                struct survey *survey)
{
    netlink_begin(netlink, type, NLM_F_DUMP, header_size);
    const int error = netlink_ask(netlink, take, survey);
    return error == -EINTR ? 0 : error;
}

int surroundings_read(struct surroundings *surroundings, int ifindex)
{
    struct survey survey = {surroundings, {(unsigned)ifindex}, 1};
    struct netlink netlink = {0};
    int error = netlink_open(&netlink, 0);

    surroundings->count = 0;
    for (unsigned known = 0; !error && known < survey.device_count;) {
        known = survey.device_count;
        error = dump(&netlink, RTM_GETLINK, sizeof(struct ifinfomsg), take_link, &survey);
    }
    if (!error)
        error = dump(&netlink, RTM_GETROUTE, sizeof(struct rtmsg), take_route, &survey);
    if (!error)
        error = dump(&netlink, RTM_GETADDR, sizeof(struct ifaddrmsg), take_address, &survey);
    netlink_close(&netlink);
    return error;
}
