/* SPDX-License-Identifier: MIT */
#include "host/netlink.h"

#include <errno.h>

enum {
    NOTICES_AT_ONCE = 256
};

int netlink_open(struct netlink *netlink, unsigned groups)
{
    return netlink_open_bus(netlink, NETLINK_ROUTE, groups);
}

int netlink_open_bus(struct netlink *netlink, int bus, unsigned groups)
{
    netlink->socket = mnl_socket_open2(bus, SOCK_CLOEXEC | (groups ? SOCK_NONBLOCK : 0));
    if (!netlink->socket)
        return -errno;
    if (mnl_socket_bind(netlink->socket, groups, MNL_SOCKET_AUTOPID) < 0) {
        int error = -errno;
        netlink_close(netlink);
        return error;
    }
    /* Makes the kernel honour a dump's filter. */
    int on = 1;
    mnl_socket_setsockopt(netlink->socket, NETLINK_GET_STRICT_CHK, &on, sizeof(on));
    return 0;
}

void netlink_close(struct netlink *netlink)
{
    if (netlink->socket)
        mnl_socket_close(netlink->socket);
    netlink->socket = NULL;
}

struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags,
                               size_t header_size)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(netlink->buffer);
    message->nlmsg_type = type;
    /* A dump ends with its own last message; anything else is asked to end with an ACK. */
    message->nlmsg_flags = NLM_F_REQUEST | flags | (flags == NLM_F_DUMP ? 0 : NLM_F_ACK);
    message->nlmsg_seq = ++netlink->sequence;
    mnl_nlmsg_put_extra_header(message, header_size);
    return message;
}

/* libmnl would stop at this flag, but the socket takes no other dump until this one is read out. */
static bool take_interruption(struct nlmsghdr *message, int size)
{
    bool interrupted = false;
    for (; mnl_nlmsg_ok(message, size); message = mnl_nlmsg_next(message, &size)) {
        interrupted |= message->nlmsg_flags & NLM_F_DUMP_INTR;
        message->nlmsg_flags &= ~NLM_F_DUMP_INTR;
    }
    return interrupted;
}

int netlink_ask(struct netlink *netlink, mnl_cb_t callback, void *context)
{
    struct nlmsghdr *message = (struct nlmsghdr *)netlink->buffer;
    if (mnl_socket_sendto(netlink->socket, message, message->nlmsg_len) < 0)
        return -errno;

    int status = MNL_CB_OK;
    bool interrupted = false;
    while (status == MNL_CB_OK) {
        ssize_t size = mnl_socket_recvfrom(netlink->socket, netlink->buffer, NETLINK_BUFFER);
        if (size < 0 && errno != EINTR)
            return -errno;
        /* The rest of an answer that ended in an error may still be queued. */
        if (size > 0 && message->nlmsg_seq == netlink->sequence) {
            interrupted |= take_interruption(message, (int)size);
            status = mnl_cb_run(netlink->buffer, (size_t)size, 0, 0, callback, context);
        }
    }
    if (status == MNL_CB_ERROR)
        return -errno;
    return interrupted ? -EINTR : 0;
}

/* The kernel reports a loss once, ahead of older notices, and drops more until those are read. */
enum notices netlink_take_notices(struct netlink *netlink, mnl_cb_t callback, void *context)
{
    enum notices notices = netlink->is_overrun ? NOTICES_STILL_LOST : NOTICES_NONE;
    for (unsigned i = 0; i < NOTICES_AT_ONCE; i++) {
        ssize_t size = mnl_socket_recvfrom(netlink->socket, netlink->buffer, NETLINK_BUFFER);
        if (size >= 0) {
            mnl_cb_run(netlink->buffer, (size_t)size, 0, 0, callback, context);
            notices = notices == NOTICES_NONE ? NOTICES_TAKEN : notices;
        } else if (errno == EAGAIN) {
            netlink->is_overrun = false;
            break;
        } else {
            netlink->is_overrun = true;
            notices = NOTICES_LOST;
        }
    }
    return notices;
}

const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size, uint16_t type)
{
    const struct nlattr *attribute;
    mnl_attr_for_each (attribute, message, header_size)
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    return NULL;
}

const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type)
{
    const struct nlattr *attribute;
    if (!nest)
        return NULL;
    mnl_attr_for_each_nested (attribute, nest)
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    return NULL;
}

void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct ip_address *address)
{
    size_t size = ip_is_v4(address) ? 4 : 16;
    mnl_attr_put(message, type, size, address->bytes + 16 - size);
}

bool netlink_get_address(const struct nlattr *attribute, size_t skip, struct ip_address *address)
{
    if (!attribute)
        return false;
    const uint8_t *bytes = (const uint8_t *)mnl_attr_get_payload(attribute) + skip;
    size_t size = mnl_attr_get_payload_len(attribute) - skip;
    if (size != 4 && size != 16)
        return false;
    *address = size == 4 ? ip_from_v4(bytes) : ip_from_v6(bytes);
    return true;
}
