/* SPDX-License-Identifier: MIT */
/* The sockets of a worker's paths, and what each of the kernel's notices makes it forget. */
#include "host/paths.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

static int watch(const struct paths *paths, const struct netlink *netlink)
{
    struct epoll_event event = {.events = EPOLLIN};
    return netlink->socket && epoll_ctl(paths->events, EPOLL_CTL_ADD,
                                        mnl_socket_get_fd(netlink->socket), &event) < 0
               ? -errno
               : 0;
}

static int open_notices(struct paths *paths)
{
    static const uint8_t subjects[] = {
        RTNLGRP_LINK,       RTNLGRP_NEIGH,     RTNLGRP_NEXTHOP,      RTNLGRP_IPV4_IFADDR,
        RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_IFADDR,
        RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE, RTNLGRP_IPV6_NETCONF, RTNLGRP_IPV6_IFINFO,
    };
    unsigned groups = 0;
    for (size_t i = 0; i < sizeof(subjects); i++)
        groups |= NETLINK_GROUP(subjects[i]);

    paths->events = epoll_create1(EPOLL_CLOEXEC);
    int error = paths->events < 0 ? -errno : netlink_open(&paths->notices, groups);
    if (!error)
        error = watch(paths, &paths->notices);
    return error ? error : watch(paths, &paths->ipsec.notices);
}

int paths_open(struct paths *paths, int ifindex, const struct flow_hash_key *key)
{
    paths_forget_hops(paths);
    paths->events = -1;
    paths->hops.key = *key;
    paths->spans_due = PATHS_QUERIES_BEFORE_SPANS;
    ipsec_open(&paths->ipsec, ifindex, &paths->scratch);
    int error = detour_open(&paths->detour);
    if (!error)
        error = open_notices(paths);
    if (!error)
        error = netlink_open(&paths->requests, 0);
    return error ? error : device_read(&paths->requests, ifindex, &paths->device);
}

void paths_close(struct paths *paths)
{
    if (paths->generation == 0)
        return;
    if (paths->events >= 0)
        close(paths->events);
    detour_close(&paths->detour);
    ipsec_close(&paths->ipsec);
    netlink_close(&paths->requests);
    netlink_close(&paths->notices);
}

int paths_descriptor(const struct paths *paths)
{
    return paths->events;
}

struct following {
    struct paths *paths;
    unsigned changes;
    bool tables_changed;
    bool choices_changed;
};

static void follow_neighbour(struct following *following, const struct nlmsghdr *message)
{
    struct paths *paths = following->paths;
    struct neighbour neighbour = {0};
    if (!neighbour_parse(message, paths->device.index, &neighbour))
        return;
    enum hop_news news = hops_update(&paths->hops, &neighbour);
    if (news != HOP_UNKNOWN)
        following->changes |= CHANGED_NEXT_HOPS;
    /* Among several gateways, Linux may avoid one that does not answer. */
    following->choices_changed |= news == HOP_GATEWAY_FAILED_OR_RETURNED;
}

static int follow_notice(const struct nlmsghdr *message, void *context)
{
    struct following *following = context;
    const void *header = mnl_nlmsg_get_payload(message);
    int ours = following->paths->device.index;
    uint16_t type = message->nlmsg_type;

    /* The kernel's request to a resolver in user space changes nothing. */
    if (type == RTM_GETNEIGH)
        return MNL_CB_OK;
    if (type == RTM_NEWNEIGH || type == RTM_DELNEIGH) {
        follow_neighbour(following, message);
        return MNL_CB_OK;
    }
    if ((type == RTM_NEWLINK || type == RTM_DELLINK) &&
        ((const struct ifinfomsg *)header)->ifi_index == ours)
        following->changes |= CHANGED_DEVICE;
    if ((type == RTM_NEWADDR || type == RTM_DELADDR) &&
        (int)((const struct ifaddrmsg *)header)->ifa_index == ours)
        following->changes |= CHANGED_ADDRESSES;
    if (type == RTM_NEWRULE || type == RTM_DELRULE)
        following->paths->rules.are_known = false;
    /* A link, an address or a nexthop object can change routes, and they get no notice. */
    following->tables_changed = true;
    return MNL_CB_OK;
}

unsigned paths_follow(struct paths *paths)
{
    struct following following = {.paths = paths};
    enum notices notices = netlink_take_notices(&paths->notices, follow_notice, &following);
    paths->overruns += notices == NOTICES_LOST;
    if (notices >= NOTICES_STILL_LOST) {
        following.changes |= CHANGED_DEVICE | CHANGED_ADDRESSES;
        following.tables_changed = true;
        paths->rules.are_known = false;
    }
    following.choices_changed |= ipsec_follow(&paths->ipsec, &paths->scratch);

    if (following.tables_changed) {
        /* Linux announces some changes before it makes them. This waits for their lock. */
        if (device_read(&paths->requests, paths->device.index, &paths->device) == -ENODEV)
            following.changes |= CHANGED_DEVICE_GONE;
        paths->spans.count = 0;
        paths->spans_due = paths->route_queries + PATHS_QUERIES_BEFORE_SPANS;
    }
    if (following.changes & CHANGED_DEVICE)
        hops_forget(&paths->hops);
    if (following.tables_changed || following.choices_changed) {
        paths_forget_routes(paths);
        following.changes |= CHANGED_NEXT_HOPS;
    }
    return following.changes;
}
