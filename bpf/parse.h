/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The first stage: reads the headers once. It decides nothing, and goes on past tags and fragment
 * headers, so that the guard sees what they carry. Rare headers are parsed out of line, where they
 * cost plain frames nothing.
 */
#pragma once

#include "icmp.h"
#include "packet.h"
#include "read.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum {
    MAX_VLAN_TAGS = 2,
    MAX_EXTENSION_HEADERS = 8,
};

/* The last word of an Ethernet header or of a VLAN tag. */
struct link_tail {
    __be16 unused;
    __be16 ethertype;
} __attribute__((aligned(4)));

/* The first four bytes of each IPv6 extension header that is walked (RFC 8200 §4.3 to §4.6). */
struct extension_header {
    __u8 next;
    __u8 length; /* in units of 8 bytes, without the first 8; reserved in a fragment header */
    union {
        struct {
            __u8 routing_type;
            __u8 segments_left;
        };
        __be16 fragment_offset;
    };
} __attribute__((aligned(4)));

static __always_inline void leave_to_linux(struct packet *packet, enum reason reason)
{
    if (packet->for_linux == REASON_NONE)
        packet->for_linux = reason;
}

/* The rest of a TCP header is the stack's to validate. */
static __always_inline void parse_ports(struct xdp_md *frame, __u32 offset, struct packet *packet)
{
    struct ports ports;
    if (!read_header(frame, offset, &ports, sizeof(ports))) {
        leave_to_linux(packet, REASON_MALFORMED);
        return;
    }
    packet->transport_offset = offset;
    packet->source_port = bpf_ntohs(ports.source);
    packet->destination.port = bpf_ntohs(ports.destination);
}

static __always_inline void parse_transport(struct xdp_md *frame, __u32 offset,
                                            struct packet *packet)
{
    if (__builtin_expect(packet->protocol == IPPROTO_TCP, true)) {
        parse_ports(frame, offset, packet);
    } else if (packet->protocol == IPPROTO_UDP) {
        parse_ports(frame, offset, packet);
        leave_to_linux(packet, REASON_NOT_TCP);
    } else if (!is_icmp(packet) || !parse_icmp_error(frame, offset, packet)) {
        leave_to_linux(packet, REASON_NOT_TCP);
    }
}

static __noinline void parse_transport_further_on(struct xdp_md *frame, __u32 offset,
                                                  struct packet *packet)
{
    parse_transport(frame, offset, packet);
}

static __always_inline void parse_ipv4(struct xdp_md *frame, __u32 offset, struct packet *packet)
{
    struct iphdr ip;
    if (!read_header(frame, offset, &ip, sizeof(ip)) || ip.version != 4 || ip.ihl < 5) {
        leave_to_linux(packet, REASON_MALFORMED);
        return;
    }
    packet->protocol = ip.protocol;
    packet->destination.ip_version = 4;
    packet->destination.address[2] = bpf_htonl(0xffff);
    packet->destination.address[3] = ip.daddr;
    packet->source[2] = bpf_htonl(0xffff);
    packet->source[3] = ip.saddr;

    if (ip.frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET))
        leave_to_linux(packet, REASON_FRAGMENT);
    else if (ip.ihl == 5)
        parse_transport(frame, offset + sizeof(ip), packet);
    else
        parse_transport_further_on(frame, offset + ip.ihl * 4, packet);
}

static __always_inline bool is_extension_header(__u8 next)
{
    return next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_FRAGMENT ||
           next == IPPROTO_DSTOPTS;
}

static __noinline void parse_extension_headers(struct xdp_md *frame, __u32 offset, __u8 next,
                                               struct packet *packet)
{
#pragma unroll
    for (int i = 0; i < MAX_EXTENSION_HEADERS; i++) {
        struct extension_header header;
        if (!read_header(frame, offset, &header, sizeof(header))) {
            leave_to_linux(packet, REASON_MALFORMED);
            return;
        }
        if (next == IPPROTO_FRAGMENT) {
            leave_to_linux(packet, REASON_FRAGMENT);
            /* RFC 8200 §4.5: later fragments name the next header, but do not hold it. */
            if (header.fragment_offset & bpf_htons(IPV6_FRAGMENT_OFFSET)) {
                if (!is_extension_header(header.next))
                    packet->protocol = header.next;
                return;
            }
            header.length = 0;
        }
        /* RFC 8200 §4.4: with segments left, this host is not the final destination. */
        if (next == IPPROTO_ROUTING && header.segments_left != 0)
            leave_to_linux(packet, REASON_SEGMENTS_LEFT);

        offset += (header.length + 1) * 8;
        next = header.next;
        if (!is_extension_header(next))
            break;
    }
    if (is_extension_header(next)) {
        leave_to_linux(packet, REASON_TOO_MANY_HEADERS);
        return;
    }
    packet->protocol = next;
    parse_transport_further_on(frame, offset, packet);
}

static __always_inline void parse_ipv6(struct xdp_md *frame, __u32 offset, struct packet *packet)
{
    struct ipv6hdr ip;
    if (!read_header(frame, offset, &ip, sizeof(ip)) || ip.version != 6) {
        leave_to_linux(packet, REASON_MALFORMED);
        return;
    }
    packet->destination.ip_version = 6;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        packet->destination.address[i] = ip.daddr.in6_u.u6_addr32[i];
        packet->source[i] = ip.saddr.in6_u.u6_addr32[i];
    }

    if (is_extension_header(ip.nexthdr)) {
        parse_extension_headers(frame, offset + sizeof(ip), ip.nexthdr, packet);
        return;
    }
    packet->protocol = ip.nexthdr;
    parse_transport(frame, offset + sizeof(ip), packet);
}

static __always_inline void parse_network(struct xdp_md *frame, __u32 offset, __be16 ethertype,
                                          struct packet *packet)
{
    packet->network_offset = offset;
    if (ethertype == bpf_htons(ETH_P_IP))
        parse_ipv4(frame, offset, packet);
    else if (ethertype == bpf_htons(ETH_P_IPV6))
        parse_ipv6(frame, offset, packet);
    else
        leave_to_linux(packet, REASON_NOT_IP);
}

static __always_inline bool is_vlan(__be16 ethertype)
{
    return ethertype == bpf_htons(ETH_P_8021Q) || ethertype == bpf_htons(ETH_P_8021AD);
}

/* A tagged frame belongs to a VLAN device, whatever address it is for. */
static __noinline void parse_tagged(struct xdp_md *frame, __be16 ethertype, struct packet *packet)
{
    __u32 offset = ETH_HLEN;

    leave_to_linux(packet, REASON_VLAN);
#pragma unroll
    for (int i = 0; i < MAX_VLAN_TAGS && is_vlan(ethertype); i++) {
        struct link_tail tag;
        if (!read_header(frame, offset, &tag, sizeof(tag)))
            return;
        ethertype = tag.ethertype;
        offset += sizeof(tag);
    }
    parse_network(frame, offset, ethertype, packet);
}

static __always_inline void parse(struct xdp_md *frame, struct packet *packet)
{
    struct link_tail ethernet;

    *packet = (struct packet){.protocol = PROTOCOL_UNKNOWN,
                              .for_linux = REASON_NONE,
                              .length = bpf_xdp_get_buff_len(frame)};
    if (!read_header(frame, ETH_HLEN - sizeof(ethernet), &ethernet, sizeof(ethernet)))
        leave_to_linux(packet, REASON_MALFORMED);
    else if (is_vlan(ethernet.ethertype))
        parse_tagged(frame, ethernet.ethertype, packet);
    else
        parse_network(frame, ETH_HLEN, ethernet.ethertype, packet);
}
