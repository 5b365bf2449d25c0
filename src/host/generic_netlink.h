/* SPDX-License-Identifier: MIT */
/* Generic netlink, where a family's number is found by its name. */
#pragma once

#include "host/netlink.h"

#include <linux/genetlink.h>

struct generic_netlink {
    struct netlink netlink;
    uint16_t family;
    uint32_t first_group; /* of the family's notices, or 0 */
};

/* NULL with errno set, which is ENOENT if the kernel has no such family. */
struct generic_netlink *generic_netlink_open(const char *family);
void generic_netlink_close(struct generic_netlink *generic);

/* Starts a request for netlink_ask. */
struct nlmsghdr *generic_netlink_begin(struct generic_netlink *generic, uint8_t command,
                                       uint16_t flags);
/* A message's attribute of 32 bits, or `otherwise`. */
uint32_t generic_netlink_u32(const struct nlmsghdr *message, uint16_t type, uint32_t otherwise);
/* The same for one within a nest, which may be NULL. */
uint32_t generic_netlink_nested_u32(const struct nlattr *nest, uint16_t type, uint32_t otherwise);
