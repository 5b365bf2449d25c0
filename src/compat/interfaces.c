/* SPDX-License-Identifier: MIT */
#include "interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

enum {
    DISCARD_PORT = 9
};

static bool is_ipv4(const struct ifaddrs *entry)
{
    return entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET;
}

static in_addr_t address_in(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)address)->sin_addr.s_addr;
}

void interfaces_list(void (*visit)(const char *name, void *state), void *state)
{
    const unsigned wanted = IFF_UP | IFF_BROADCAST;
    struct ifaddrs *list;
    if (getifaddrs(&list) < 0)
        return;
    for (const struct ifaddrs *at = list; at; at = at->ifa_next)
        if (is_ipv4(at) && (at->ifa_flags & wanted) == wanted && !strchr(at->ifa_name, ':'))
            visit(at->ifa_name, state);
    freeifaddrs(list);
}

unsigned interface_addresses(const char *name, struct prefix *addresses, unsigned capacity)
{
    struct ifaddrs *list;
    unsigned count = 0;
    if (getifaddrs(&list) < 0)
        return 0;
    for (const struct ifaddrs *at = list; at && count < capacity; at = at->ifa_next)
        if (is_ipv4(at) && strcmp(without_suffix(at->ifa_name), name) == 0)
            addresses[count++] = (struct prefix){address_in(at->ifa_addr),
                                                 __builtin_popcount(address_in(at->ifa_netmask))};
    freeifaddrs(list);
    return count;
}

/* Connecting a UDP socket sends nothing. */
in_addr_t source_for(in_addr_t destination)
{
    struct sockaddr_in remote = ipv4_address(destination, htons(DISCARD_PORT));
    struct sockaddr_in local = {0};
    socklen_t length = sizeof(local);
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return INADDR_ANY;
    if (connect(probe, (struct sockaddr *)&remote, sizeof(remote)) == 0)
        getsockname(probe, (struct sockaddr *)&local, &length);
    close(probe);
    return local.sin_addr.s_addr;
}

bool address_is_local(in_addr_t address)
{
    struct sockaddr_in local = ipv4_address(address, 0);
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool bound = bind(probe, (struct sockaddr *)&local, sizeof(local)) == 0;
    close(probe);
    return bound;
}
