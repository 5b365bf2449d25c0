/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The parser's part for ICMP: neighbour discovery, and the TCP segment that an error quotes. */
#pragma once

#include "packet.h"
#include "read.h"

#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>

/* RFC 792, and RFC 4443 §3 */
enum {
    ICMP4_UNREACHABLE = 3,
    ICMP4_TIME_EXCEEDED = 11,
    ICMP4_PARAMETER_PROBLEM = 12,
    ICMP6_UNREACHABLE = 1,
    ICMP6_PARAMETER_PROBLEM = 4,
    ICMP6_LISTENER_QUERY = 130,      /* RFC 3810 §5.1 */
    ICMP6_ROUTER_SOLICITATION = 133, /* RFC 4861 §4 */
    ICMP6_REDIRECT = 137,
};

struct icmp_header {
    __u8 type;
    __u8 rest[7];
} __attribute__((aligned(4)));

/* All of a TCP header that an error must quote (RFC 792). */
struct quoted_tcp {
    struct ports ports;
    __be32 sequence;
};

static __always_inline bool is_icmp(const struct packet *packet)
{
    return packet->protocol ==
           (packet->destination.ip_version == 4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
}

/* The size of the quoted header, or 0 unless it is that of TCP sent from this address. */
static __always_inline __u32 quoted_ipv4_size(struct xdp_md *frame, __u32 offset,
                                              const struct endpoint *sender)
{
    struct iphdr ip;
    if (!read_header(frame, offset, &ip, sizeof(ip)) || ip.version != 4 || ip.ihl < 5 ||
        ip.protocol != IPPROTO_TCP || ip.frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET) ||
        ip.saddr != sender->address[3])
        return 0;
    return ip.ihl * 4;
}

static __always_inline __u32 quoted_ipv6_size(struct xdp_md *frame, __u32 offset,
                                              const struct endpoint *sender)
{
    struct ipv6hdr ip;
    if (!read_header(frame, offset, &ip, sizeof(ip)) || ip.version != 6 ||
        ip.nexthdr != IPPROTO_TCP)
        return 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (ip.saddr.in6_u.u6_addr32[i] != sender->address[i])
            return 0;
    }
    return sizeof(ip);
}

/*
 * No router forwards a hop limit of 255 (RFC 4861 §3.1). Some do forward a link-local source, but
 * not to a group. A switch stops sending solicitations to a host that leaves its listener queries
 * unanswered (RFC 4541 §3).
 */
static __always_inline bool is_from_neighbour(struct xdp_md *frame, __u8 type,
                                              const struct packet *packet)
{
    struct {
        __u8 before[3];
        __u8 hop_limit;
    } ip __attribute__((aligned(4)));

    /* RFC 6980 §5 */
    if (packet->traits & TRAIT_FIRST_FRAGMENT)
        return false;
    if (type == ICMP6_LISTENER_QUERY)
        return (packet->source[0] & bpf_htonl(0xffc00000)) == bpf_htonl(0xfe800000) &&
               bpf_ntohl(packet->destination.address[0]) >> 24 == 0xff;
    return type >= ICMP6_ROUTER_SOLICITATION && type <= ICMP6_REDIRECT &&
           read_header(frame, packet->network_offset + 4, &ip, sizeof(ip)) && ip.hop_limit == 255;
}

/* Whether this is an error about TCP that the frame's destination sent. If so, it sets the port. */
static __noinline bool parse_icmp_error(struct xdp_md *frame, __u32 offset, struct packet *packet)
{
    struct icmp_header icmp;
    if (!read_header(frame, offset, &icmp, sizeof(icmp)))
        return false;
    offset += sizeof(icmp);

    __u32 ip_size = 0;
    if (packet->destination.ip_version == 4) {
        if (icmp.type == ICMP4_UNREACHABLE || icmp.type == ICMP4_TIME_EXCEEDED ||
            icmp.type == ICMP4_PARAMETER_PROBLEM)
            ip_size = quoted_ipv4_size(frame, offset, &packet->destination);
    } else if (icmp.type >= ICMP6_UNREACHABLE && icmp.type <= ICMP6_PARAMETER_PROBLEM) {
        ip_size = quoted_ipv6_size(frame, offset, &packet->destination);
    } else if (is_from_neighbour(frame, icmp.type, packet)) {
        packet->traits |= TRAIT_NEIGHBOUR_DISCOVERY;
    }

    struct quoted_tcp tcp;
    if (ip_size == 0 || !read_header(frame, offset + ip_size, &tcp, sizeof(tcp)))
        return false;
    packet->destination.port = bpf_ntohs(tcp.ports.source);
    packet->quote_offset = offset;
    packet->transport_offset = offset + ip_size;
    return true;
}
