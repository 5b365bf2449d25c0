/* SPDX-License-Identifier: MIT */
#include "network.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "../program.h"

static bool is_for_labs(const struct network *network)
{
    if (network->size == sizeof(struct in_addr))
        return network->prefix_length >= 15 && network->bytes[0] == 198 &&
               (network->bytes[1] & ~1) == 18;
    return network->prefix_length >= 8 && network->bytes[0] == 0xfd;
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
    if (!is_for_labs(&network))
        fail_usage("%s %s is refused: a flood stays inside 198.18.0.0/15 or fd00::/8", option,
                   text);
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
