/* SPDX-License-Identifier: MIT */
#include "host/route.h"

struct answer {
    struct route route;
    struct ip_address source;
};

static uint16_t read_metric(const struct nlattr *metrics, uint16_t type)
{
    const struct nlattr *metric = netlink_find_nested(metrics, type);
    return metric ? (uint16_t)min_u32(mnl_attr_get_u32(metric), UINT16_MAX) : 0;
}

static int read_route(const struct nlmsghdr *message, void *context)
{
    struct answer *answer = context;
    struct route *route = &answer->route;
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *device = netlink_find(message, sizeof(*header), RTA_OIF);
    const struct nlattr *metrics = netlink_find(message, sizeof(*header), RTA_METRICS);

    /* An entry with several paths names no device, and one with a nexthop object need not. */
    if (header->rtm_type == RTN_UNICAST)
        route->kind = device ? ROUTE_ONE_PATH : ROUTE_SEVERAL_PATHS;
    else if (header->rtm_type == RTN_LOCAL)
        route->kind = ROUTE_LOCAL;
    route->ifindex = device ? (int)mnl_attr_get_u32(device) : 0;
    route->mtu = read_metric(metrics, RTAX_MTU);
    route->advertised_mss = read_metric(metrics, RTAX_ADVMSS);
    route->is_encapsulated = netlink_find(message, sizeof(*header), RTA_ENCAP);
    netlink_get_address(netlink_find(message, sizeof(*header), RTA_PREFSRC), 0, &answer->source);
    netlink_get_address(netlink_find(message, sizeof(*header), RTA_GATEWAY), 0, &route->gateway);
    netlink_get_address(netlink_find(message, sizeof(*header), RTA_VIA), sizeof(struct rtvia),
                        &route->gateway);
    return MNL_CB_OK;
}

static struct answer ask(struct netlink *netlink, unsigned flags, const struct device *device,
                         const struct route_key *key, uid_t user)
{
    const struct flow *flow = &key->flow;
    struct nlmsghdr *request = netlink_begin(netlink, RTM_GETROUTE, 0, sizeof(struct rtmsg));
    struct rtmsg *header = mnl_nlmsg_get_payload(request);
    header->rtm_family = netlink_family(&flow->remote);
    header->rtm_flags = flags;
    header->rtm_tos = (uint8_t)(key->dscp << 2);
    header->rtm_dst_len = ip_is_v4(&flow->remote) ? 32 : 128;
    netlink_put_address(request, RTA_DST, &flow->remote);
    if (!ip_is_any(&flow->local)) {
        header->rtm_src_len = header->rtm_dst_len;
        netlink_put_address(request, RTA_SRC, &flow->local);
    }
    mnl_attr_put_u8(request, RTA_IP_PROTO, IP_PROTOCOL_TCP);
    mnl_attr_put_u16(request, RTA_SPORT, htobe16(flow->local_port));
    mnl_attr_put_u16(request, RTA_DPORT, htobe16(flow->remote_port));
    mnl_attr_put_u32(request, RTA_UID, user);
    /* Such a socket of Linux's would be bound to that device. */
    int bound = ip_is_link_local_v6(&flow->remote) ? device->index : device->vrf;
    if (bound)
        mnl_attr_put_u32(request, RTA_OIF, (uint32_t)bound);

    struct answer answer = {0};
    return netlink_ask(netlink, read_route, &answer) == 0 ? answer : (struct answer){0};
}

struct route route_match(struct netlink *netlink, const struct device *device,
                         const struct route_key *key, uid_t user)
{
    return ask(netlink, RTM_F_FIB_MATCH, device, key, user).route;
}

struct route route_choose(struct netlink *netlink, const struct device *device,
                          const struct route_key *key, uid_t user, struct ip_address *source)
{
    struct answer answer = ask(netlink, 0, device, key, user);
    *source = ip_is_any(&key->flow.local) ? answer.source : key->flow.local;
    return answer.route;
}
