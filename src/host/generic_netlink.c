/* SPDX-License-Identifier: MIT */
#include "host/generic_netlink.h"

#include <errno.h>
#include <stdlib.h>

struct nlmsghdr *generic_netlink_begin(struct generic_netlink *generic, uint8_t command,
                                       uint16_t flags)
{
    struct nlmsghdr *request =
        netlink_begin(&generic->netlink, generic->family, flags, GENL_HDRLEN);
    *(struct genlmsghdr *)mnl_nlmsg_get_payload(request) =
        (struct genlmsghdr){.cmd = command, .version = 1};
    return request;
}

uint32_t generic_netlink_u32(const struct nlmsghdr *message, uint16_t type, uint32_t otherwise)
{
    const struct nlattr *attribute = netlink_find(message, GENL_HDRLEN, type);
    return attribute ? mnl_attr_get_u32(attribute) : otherwise;
}

uint32_t generic_netlink_nested_u32(const struct nlattr *nest, uint16_t type, uint32_t otherwise)
{
    const struct nlattr *attribute;
    if (!nest)
        return otherwise;
    mnl_attr_for_each_nested (attribute, nest)
        if (mnl_attr_get_type(attribute) == type)
            return mnl_attr_get_u32(attribute);
    return otherwise;
}

static int read_family(const struct nlmsghdr *message, void *context)
{
    struct generic_netlink *generic = context;
    const struct nlattr *id = netlink_find(message, GENL_HDRLEN, CTRL_ATTR_FAMILY_ID);
    const struct nlattr *groups = netlink_find(message, GENL_HDRLEN, CTRL_ATTR_MCAST_GROUPS);
    if (id)
        generic->family = mnl_attr_get_u16(id);
    if (groups && mnl_attr_get_payload_len(groups) > 0)
        generic->first_group =
            generic_netlink_nested_u32(mnl_attr_get_payload(groups), CTRL_ATTR_MCAST_GRP_ID, 0);
    return MNL_CB_OK;
}

static int find_family(struct generic_netlink *generic, const char *family)
{
    int error = netlink_open_bus(&generic->netlink, NETLINK_GENERIC, 0);
    if (error)
        return error;
    generic->family = GENL_ID_CTRL;
    mnl_attr_put_strz(generic_netlink_begin(generic, CTRL_CMD_GETFAMILY, 0), CTRL_ATTR_FAMILY_NAME,
                      family);
    return netlink_ask(&generic->netlink, read_family, generic);
}

struct generic_netlink *generic_netlink_open(const char *family)
{
    struct generic_netlink *generic = calloc(1, sizeof(*generic));
    int error = generic ? find_family(generic, family) : -ENOMEM;
    if (!error)
        return generic;
    generic_netlink_close(generic);
    errno = -error;
    return NULL;
}

void generic_netlink_close(struct generic_netlink *generic)
{
    if (generic)
        netlink_close(&generic->netlink);
    free(generic);
}
