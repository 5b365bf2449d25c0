/* SPDX-License-Identifier: MIT */
#include "host/neighbour.h"

#include "host/port.h"

#include <linux/neighbour.h>
#include <unistd.h>

enum {
    DISCARD_PORT = 9 /* RFC 863 */
};

static enum neighbour_state state_of(const struct nlmsghdr *message, uint16_t kernel_state)
{
    if (message->nlmsg_type == RTM_DELNEIGH || kernel_state == NUD_NONE)
        return NEIGHBOUR_ABSENT;
    if (kernel_state & NUD_FAILED)
        return NEIGHBOUR_FAILED;
    if (kernel_state & NUD_INCOMPLETE)
        return NEIGHBOUR_RESOLVING;
    return kernel_state & NUD_STALE ? NEIGHBOUR_STALE : NEIGHBOUR_VALID;
}

bool neighbour_parse(const struct nlmsghdr *message, int ifindex, struct neighbour *neighbour)
{
    const struct ndmsg *header = mnl_nlmsg_get_payload(message);
    if (header->ndm_ifindex != ifindex || header->ndm_flags & NTF_PROXY ||
        (header->ndm_family != AF_INET && header->ndm_family != AF_INET6) ||
        !netlink_get_address(netlink_find(message, sizeof(*header), NDA_DST), 0,
                             &neighbour->address))
        return false;

    const struct nlattr *mac = netlink_find(message, sizeof(*header), NDA_LLADDR);
    neighbour->state = state_of(message, header->ndm_state);
    if (mac && mnl_attr_get_payload_len(mac) == MAC_SIZE)
        memcpy(neighbour->mac, mnl_attr_get_payload(mac), MAC_SIZE);
    else if (neighbour->state >= NEIGHBOUR_STALE)
        neighbour->state = NEIGHBOUR_FAILED;
    return true;
}

static int read_neighbour(const struct nlmsghdr *message, void *context)
{
    const struct ndmsg *header = mnl_nlmsg_get_payload(message);
    neighbour_parse(message, header->ndm_ifindex, context);
    return MNL_CB_OK;
}

static int ask_neighbour(struct netlink *netlink, int ifindex, struct neighbour *neighbour,
                         bool report_use)
{
    struct nlmsghdr *request = netlink_begin(netlink, report_use ? RTM_NEWNEIGH : RTM_GETNEIGH,
                                             report_use ? NLM_F_CREATE : 0, sizeof(struct ndmsg));
    struct ndmsg *header = mnl_nlmsg_get_payload(request);
    header->ndm_family = netlink_family(&neighbour->address);
    header->ndm_ifindex = ifindex;
    header->ndm_flags = report_use ? NTF_USE : 0;
    netlink_put_address(request, NDA_DST, &neighbour->address);
    return netlink_ask(netlink, read_neighbour, neighbour);
}

/*
 * Netlink takes a report of use only with CAP_NET_ADMIN, but any packet counts as one. Each gets a
 * new socket, since those that wait for absent neighbours would use up a shared one's buffer.
 */
static bool send_empty_datagram(int ifindex, const struct ip_address *address)
{
    struct sockaddr_storage to;
    socklen_t length =
        endpoint_to_sockaddr(&(struct endpoint){*address, DISCARD_PORT}, ifindex, &to);
    int udp = socket(to.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (udp < 0)
        return false;
    bool sent = setsockopt(udp, SOL_SOCKET, SO_BINDTOIFINDEX, &ifindex, sizeof(ifindex)) == 0 &&
                sendto(udp, "", 0, MSG_DONTROUTE, (struct sockaddr *)&to, length) == 0;
    close(udp);
    return sent;
}

static bool needs_no_report(struct netlink *netlink, int ifindex, struct neighbour *neighbour)
{
    neighbour->state = NEIGHBOUR_ABSENT;
    ask_neighbour(netlink, ifindex, neighbour, false);
    return neighbour->state == NEIGHBOUR_VALID || neighbour->state == NEIGHBOUR_RESOLVING;
}

bool neighbour_use(struct netlink *netlink, int ifindex, struct neighbour *neighbour)
{
    /* Look first: reporting a use would turn a permanent entry into a dynamic one. */
    if (needs_no_report(netlink, ifindex, neighbour))
        return true;
    return (ask_neighbour(netlink, ifindex, neighbour, true) == 0 ||
            send_empty_datagram(ifindex, &neighbour->address)) &&
           needs_no_report(netlink, ifindex, neighbour);
}
