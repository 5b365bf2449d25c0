/* SPDX-License-Identifier: MIT */
#include "host/spans.h"

#include "host/prefix.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <stddef.h>
#include <stdlib.h>

_Static_assert(sizeof(struct fib_rule_hdr) == sizeof(struct rtmsg) &&
                   offsetof(struct fib_rule_hdr, dst_len) == offsetof(struct rtmsg, rtm_dst_len) &&
                   (int)FRA_DST == (int)RTA_DST,
               "a rule gives its destination as a route does");

static bool cut_around(struct spans *spans, struct ip_address prefix, unsigned bits)
{
    if (spans->count + 2 > SPANS_MAX)
        return false;
    struct ip_address end = prefix;
    for (unsigned bit = bits; bit < ADDRESS_BITS; bit++) {
        prefix.bytes[bit / 8] &= ~(0x80 >> bit % 8);
        end.bytes[bit / 8] |= 0x80 >> bit % 8;
    }
    /* One past its last address. The very end wraps to ::, where a span starts anyway. */
    for (int at = sizeof(end.bytes) - 1; at >= 0 && ++end.bytes[at] == 0; at--)
        continue;
    spans->starts[spans->count++] = prefix;
    spans->starts[spans->count++] = end;
    return true;
}

static int read_prefix(const struct nlmsghdr *message, void *spans)
{
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    struct ip_address prefix;
    if (!netlink_get_address(netlink_find(message, sizeof(*header), RTA_DST), 0, &prefix) ||
        cut_around(spans, prefix,
                   header->rtm_dst_len + (header->rtm_family == AF_INET ? V4_PREFIX_BITS : 0)))
        return MNL_CB_OK;
    errno = ENOSPC;
    return MNL_CB_ERROR;
}

static bool read_prefixes(struct spans *spans, struct netlink *netlink, uint16_t type,
                          uint8_t family)
{
    struct nlmsghdr *request = netlink_begin(netlink, type, NLM_F_DUMP, sizeof(struct rtmsg));
    ((struct rtmsg *)mnl_nlmsg_get_payload(request))->rtm_family = family;
    int error = netlink_ask(netlink, read_prefix, spans);
    /* A kernel without that family, or without rules, has none. */
    return !error || error == -EAFNOSUPPORT || error == -EOPNOTSUPP;
}

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ip_address));
}

void spans_read(struct spans *spans, struct netlink *scratch)
{
    static const struct ip_address link_local = {.bytes = {0xfe, 0x80}};

    spans->count = 0;
    cut_around(spans, (struct ip_address){0}, 0);
    cut_around(spans, ip_from_v4(&(uint32_t){0}), V4_PREFIX_BITS);
    cut_around(spans, link_local, 10); /* route.c treats these apart */
    bool complete = netlink_open(scratch, 0) == 0 &&
                    read_prefixes(spans, scratch, RTM_GETROUTE, AF_INET) &&
                    read_prefixes(spans, scratch, RTM_GETROUTE, AF_INET6) &&
                    read_prefixes(spans, scratch, RTM_GETRULE, AF_INET) &&
                    read_prefixes(spans, scratch, RTM_GETRULE, AF_INET6);
    netlink_close(scratch);
    if (complete)
        qsort(spans->starts, spans->count, sizeof(*spans->starts), compare);
    else
        spans->count = 0;
}

struct ip_address spans_find(const struct spans *spans, const struct ip_address *address)
{
    uint32_t low = 0;
    for (uint32_t high = spans->count; high - low > 1;) {
        uint32_t middle = (low + high) / 2;
        if (compare(&spans->starts[middle], address) <= 0)
            low = middle;
        else
            high = middle;
    }
    return spans->starts[low];
}
