/* SPDX-License-Identifier: MIT */
#include "headers.h"

#include <net/ethernet.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

enum {
    GROUP_BIT = 1,
    TAG_LENGTH = 4,
    MOST_TAGS = 2,
    IPV6_ECN_SHIFT = 4
};

static uint16_t read_16(const uint8_t *bytes)
{
    return bytes[0] << 8 | bytes[1];
}

/* Of what starts at `offset`. */
static uint16_t ether_type(const uint8_t *frame, size_t offset)
{
    return read_16(frame + offset - ETHER_TYPE_LEN);
}

/* The frame must be longer than Ethernet's header with MOST_TAGS. */
static size_t network_offset(const uint8_t *frame)
{
    size_t offset = ETH_HLEN;

    for (int tags = 0; tags < MOST_TAGS; tags++)
        if (ether_type(frame, offset) == ETH_P_8021Q || ether_type(frame, offset) == ETH_P_8021AD)
            offset += TAG_LENGTH;
    return offset;
}

static bool is_neighbour_discovery(const uint8_t *ip, size_t length)
{
    const uint8_t *type = ip + sizeof(struct ip6_hdr);

    return ip[offsetof(struct ip6_hdr, ip6_nxt)] == IPPROTO_ICMPV6 &&
           length > sizeof(struct ip6_hdr) && *type >= ND_ROUTER_SOLICIT && *type <= ND_REDIRECT;
}

bool is_traffic(const uint8_t *frame, size_t length)
{
    if (length < ETH_HLEN + sizeof(struct iphdr) || frame[0] & GROUP_BIT)
        return false;

    size_t offset = network_offset(frame);

    if (length < offset + sizeof(struct iphdr))
        return false;
    if (ether_type(frame, offset) == ETHERTYPE_IPV6)
        return !is_neighbour_discovery(frame + offset, length - offset);
    return ether_type(frame, offset) == ETHERTYPE_IP;
}

/* RFC 1624 §3 */
static void adjust_checksum(uint8_t *checksum, uint16_t old_word, uint16_t new_word)
{
    uint32_t sum = (uint16_t)~read_16(checksum) + (uint16_t)~old_word + new_word;

    while (sum >> 16)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    checksum[0] = ~sum >> 8;
    checksum[1] = ~sum;
}

bool mark_congestion(uint8_t *frame)
{
    size_t offset = network_offset(frame);
    uint8_t *ip = frame + offset;
    bool is_ipv4 = ether_type(frame, offset) == ETHERTYPE_IP;
    uint8_t field = is_ipv4 ? IPTOS_ECN_MASK : IPTOS_ECN_MASK << IPV6_ECN_SHIFT;
    uint16_t before = read_16(ip);

    if (!(ip[1] & field))
        return false;
    ip[1] |= field;
    if (is_ipv4)
        adjust_checksum(ip + offsetof(struct iphdr, check), before, read_16(ip));
    return true;
}
