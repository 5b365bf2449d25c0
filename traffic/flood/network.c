/* SPDX-License-Identifier: MIT */
#include "network.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "../program.h"

bool network_contains(const struct network *outer, const struct network *inner)
{
    uint32_t bytes = outer->prefix_length / CHAR_BIT;
    uint32_t bits = outer->prefix_length % CHAR_BIT;

    return outer->size == inner->size && outer->prefix_length <= inner->prefix_length &&
           memcmp(outer->bytes, inner->bytes, bytes) == 0 &&
           (!bits || (outer->bytes[bytes] ^ inner->bytes[bytes]) >> (CHAR_BIT - bits) == 0);
}

bool network_is_for_labs(const struct network *network)
{
    static const struct network ipv4 = {{198, 18}, sizeof(struct in_addr), 15};
    static const struct network ipv6 = {{0xfd}, sizeof(struct in6_addr), 8};

    return network_contains(&ipv4, network) || network_contains(&ipv6, network);
}

struct network network_parse(const char *option, const char *text)
{
    bool ipv6 = strchr(text, ':');
    struct network network = {.size = ipv6 ? sizeof(struct in6_addr) : sizeof(struct in_addr)};
    char address[INET6_ADDRSTRLEN] = "";
    size_t length = strcspn(text, "/");

    if (length < sizeof(address))
        memcpy(address, text, length);
    if (inet_pton(ipv6 ? AF_INET6 : AF_INET, address, network.bytes) != 1)
        fail_usage("%s takes an IPv4 or IPv6 address, not '%s'", option, text);

    network.prefix_length = network.size * CHAR_BIT;
    if (text[length])
        network.prefix_length =
            parse_integer("a prefix length", text + length + 1, 0, network.prefix_length);
    return network;
}

void network_pick(const struct network *network, uint64_t random, uint8_t *address)
{
    int free_bits = (int)(network->size * CHAR_BIT - network->prefix_length);

    memcpy(address, network->bytes, network->size);
    for (uint8_t *byte = address + network->size - 1; free_bits > 0; byte--) {
        *byte ^= free_bits < CHAR_BIT ? random & ((1U << free_bits) - 1) : random;
        random >>= CHAR_BIT;
        free_bits -= CHAR_BIT;
    }
}
