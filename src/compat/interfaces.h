/* SPDX-License-Identifier: MIT */
/* What Linux says of its interfaces, addresses and routes. Addresses are in network order. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct prefix {
    in_addr_t address;
    unsigned bits;
};

static inline struct sockaddr_in ipv4_address(in_addr_t address, in_port_t port)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port, .sin_addr = {address}};
}

static inline in_addr_t prefix_mask(unsigned bits)
{
    return bits ? htonl(UINT32_MAX << (32 - bits)) : 0;
}

static inline bool prefix_covers(struct prefix outer, struct prefix inner)
{
    return outer.bits <= inner.bits && !((outer.address ^ inner.address) & prefix_mask(outer.bits));
}

/* Cuts an interface's name short, as dpdk0:1 to dpdk0. */
static inline const char *without_suffix(char *name)
{
    name[strcspn(name, ":")] = '\0';
    return name;
}

/* Names each Ethernet interface that is up, once for each of its IPv4 addresses. */
void interfaces_list(void (*visit)(const char *name, void *state), void *state);

/* The interface's addresses, each with its subnet's length. Returns how many were stored. */
unsigned interface_addresses(const char *name, struct prefix *addresses, unsigned capacity);

/* The source address that Linux would use, or INADDR_ANY if it has no route. */
in_addr_t source_for(in_addr_t destination);

bool address_is_local(in_addr_t address);
