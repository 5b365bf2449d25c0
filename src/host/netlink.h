/* SPDX-License-Identifier: MIT */
/* Questions to the kernel over netlink. Errors are negative errno values. */
#pragma once

#include "wire/address.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

/* The kernel fills a dump's messages up to 32 KiB. */
enum {
    NETLINK_BUFFER = 32768
};

struct netlink {
    struct mnl_socket *socket;
    uint32_t sequence;
    bool is_overrun; /* from a loss of notices until all older ones are read */
    _Alignas(struct nlmsghdr) char buffer[NETLINK_BUFFER];
};

#define NETLINK_GROUP(number) (1U << ((number)-1))

/* With groups, it receives their notices and never blocks. The bus is rtnetlink unless named. */
int netlink_open(struct netlink *netlink, unsigned groups);
int netlink_open_bus(struct netlink *netlink, int bus, unsigned groups);
void netlink_close(struct netlink *netlink);

/* Starts a request in the buffer, with a zeroed fixed header of that size as its payload. */
struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags,
                               size_t header_size);
/* Sends it, and passes the answer to `callback`. -EINTR if a dump's subject changed meanwhile. */
int netlink_ask(struct netlink *netlink, mnl_cb_t callback, void *context);

enum notices {
    NOTICES_NONE,
    NOTICES_TAKEN,
    /* After these two, anything may have changed, and the notices may have told of the past. */
    NOTICES_STILL_LOST,
    NOTICES_LOST,
};

/* Passes waiting notices to `callback`, but not so many that the caller's other work suffers. */
enum notices netlink_take_notices(struct netlink *netlink, mnl_cb_t callback, void *context);

/* The attribute of that type behind a fixed header of that size, or NULL. */
const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size,
                                  uint16_t type);

/* The same inside another attribute, which may be NULL. */
const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type);

static inline uint8_t netlink_family(const struct ip_address *address)
{
    return ip_is_v4(address) ? AF_INET : AF_INET6;
}

void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct ip_address *address);
/* False if the attribute is NULL or holds no address after its first `skip` bytes. */
bool netlink_get_address(const struct nlattr *attribute, size_t skip, struct ip_address *address);
