/* SPDX-License-Identifier: MIT */
/* What Linux knows about an interface. */
#pragma once

#include "host/netlink.h"
#include "wire/hash.h"
#include "wire/segment.h"

#include <net/if.h>

enum {
    DEVICE_MAX_ADDRESSES = 4096,
    DEVICE_MAX_RSS_TABLE = 4096
};

struct device {
    char name[IF_NAMESIZE];
    int index;
    int vrf; /* the index of the VRF that it belongs to, or 0 */
    uint32_t mtu;
    uint32_t ipv6_mtu; /* which a router may have lowered */
    uint8_t mac[MAC_SIZE];
    bool is_ethernet;
    bool is_up;
    bool has_carrier;
    bool has_xdp;
};

struct address_list {
    unsigned count;
    bool truncated;
    struct ip_address addresses[DEVICE_MAX_ADDRESSES];
};

/* How the NIC spreads flows over its queues. */
struct rss {
    uint8_t key[TOEPLITZ_KEY_SIZE];
    uint32_t table_size;
    uint16_t table[DEVICE_MAX_RSS_TABLE];
};

int device_read(struct netlink *netlink, int index, struct device *device);
/* Those in use: not while duplicate address detection runs, or after it has failed. */
int device_read_addresses(struct netlink *netlink, int index, struct address_list *list);
/* The one of that family and scope that shares most leading bits with `address`; or zero. */
struct ip_address device_nearest_address(struct netlink *netlink, int index,
                                         const struct ip_address *address, bool link_local);
bool address_list_has(const struct address_list *list, const struct ip_address *address);

/* ethtool.c */
unsigned device_receive_queues(const char *name);
/* Whether frames can reach it without crossing a wire, and so with checksums unfinished. */
bool device_is_virtual(const char *name);
/* False unless the NIC has a Toeplitz hash and tells its key and table. */
bool device_read_rss(const char *name, struct rss *rss);
