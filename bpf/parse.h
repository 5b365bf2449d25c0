/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The first stage: reads the headers once. It decides nothing, and goes on past tags and fragment
 * headers, so that the guard sees what they carry. Rare headers are parsed out of line, where they
 * cost plain frames nothing, and in global functions, which are verified only once.
 */
#pragma once

#include "icmp.h"
#include "length.h"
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
    MAX_VLAN_TAGS = 8,
    MAX_EXTENSION_HEADERS = 8,
    IPV6_MORE_FRAGMENTS = 1, /* RFC 8200 §4.5 */
};

/* The last word of an Ethernet header or of a VLAN tag. */
struct link_tail {
    __be16 unused;
    __be16 ethertype;
} __attribute__((aligned(4)));

/* The first four bytes of each extension header (RFC 8200 §4.3 to §4.6, RFC 4302 §2). */
struct extension_header {
    __u8 next;
    __u8 length; /* beyond 8 bytes, in units of 8, or for AH of 4; none in a fragment header */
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

static __always_inline bool is_ipv6_extension(__u8 next)
{
    return next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_FRAGMENT ||
           next == IPPROTO_DSTOPTS || next == IPPROTO_AH;
}

static __always_inline bool is_extension(const struct packet *packet, __u8 next)
{
    return packet->destination.ip_version == 6 ? is_ipv6_extension(next) : next == IPPROTO_AH;
}

/* It names the header that follows in the first fragment, but does not hold it. */
static __always_inline void note_later_fragment(struct packet *packet, __u8 next, __u32 position)
{
    packet->traits |= TRAIT_LATER_FRAGMENT;
    if (next == IPPROTO_AH)
        packet->traits |= TRAIT_AUTHENTICATED;
    if (!is_extension(packet, next))
        packet->protocol = next;
    /* RFC 1858 §3.2 */
    if (next == IPPROTO_TCP && position == FRAGMENT_UNIT)
        packet->traits |= TRAIT_REWRITES_HEADERS;
}

/* Gives false, for a walk that ends here. */
static __always_inline bool hide_protocol(struct packet *packet, enum reason reason)
{
    leave_to_linux(packet, reason);
    packet->traits |= TRAIT_HIDES_PROTOCOL;
    return false;
}

/* A walk along the headers between IP's and the protocol's. */
struct chain {
    __u32 offset;
    __u32 end; /* of the IP packet */
    __u32 next;
};

static __always_inline bool parse_fragment_header(struct xdp_md *frame, struct packet *packet,
                                                  const struct extension_header *header,
                                                  __u32 offset)
{
    const __u32 field = bpf_ntohs(header->fragment_offset);

    leave_to_linux(packet, REASON_FRAGMENT);
    /* A fragment within a fragment would pass for a later one. */
    if (packet->traits & TRAIT_FIRST_FRAGMENT)
        return hide_protocol(packet, REASON_FRAGMENT);
    bpf_xdp_load_bytes(frame, offset + sizeof(*header), &packet->fragment_id,
                       sizeof(packet->fragment_id));
    if (field & IPV6_FRAGMENT_OFFSET) {
        note_later_fragment(packet, header->next, field & IPV6_FRAGMENT_OFFSET);
        return false;
    }
    /* Otherwise it is atomic, and so a whole packet (RFC 6946 §4). */
    if (field & IPV6_MORE_FRAGMENTS)
        packet->traits |= TRAIT_FIRST_FRAGMENT;
    return true;
}

int parse_extension(struct xdp_md *frame, struct packet *packet, struct chain *chain);

/* Whether the walk goes on. */
__noinline int parse_extension(struct xdp_md *frame, struct packet *packet, struct chain *chain)
{
    struct extension_header header;

    if (!packet || !chain)
        return false;
    const __u32 kind = chain->next;
    const __u32 offset = chain->offset;
    if (kind == IPPROTO_AH) {
        leave_to_linux(packet, REASON_NOT_TCP);
        packet->traits |= TRAIT_AUTHENTICATED;
    }
    /* In a first fragment, this is a chain that goes on in the next (RFC 7112 §5). */
    if (offset + sizeof(header) > chain->end ||
        !read_header(frame, offset, &header, sizeof(header)))
        return hide_protocol(packet, REASON_MALFORMED);

    chain->next = header.next;
    chain->offset += 8;
    if (kind == IPPROTO_FRAGMENT)
        return parse_fragment_header(frame, packet, &header, offset);
    chain->offset += header.length * (kind == IPPROTO_AH ? 4 : 8);
    /* RFC 8200 §4.4: with segments left, this host is not the final destination. */
    if (kind == IPPROTO_ROUTING && header.segments_left != 0)
        leave_to_linux(packet, REASON_SEGMENTS_LEFT);
    return true;
}

int parse_chain(struct xdp_md *frame, struct packet *packet, __u32 offset, __u32 next);

/* All that follows an IP header which is not a plain one. */
__noinline int parse_chain(struct xdp_md *frame, struct packet *packet, __u32 offset, __u32 next)
{
    if (!packet)
        return 0;
    struct chain chain = {offset, end_of_ip(frame, packet), next};

#pragma unroll
    for (int walked = 0; walked < MAX_EXTENSION_HEADERS; walked++) {
        if (!is_extension(packet, chain.next))
            break;
        if (!parse_extension(frame, packet, &chain))
            return 0;
    }
    if (is_extension(packet, chain.next))
        return hide_protocol(packet, REASON_TOO_MANY_HEADERS);
    packet->protocol = chain.next;
    /* Reassembly would put the next fragment's bytes where this one has padding. */
    if (!(packet->traits & TRAIT_FIRST_FRAGMENT) ||
        chain.offset + sizeof(struct ports) <= chain.end)
        parse_transport(frame, chain.offset, packet);
    return 0;
}

static __always_inline void parse_ipv4(struct xdp_md *frame, __u32 offset, struct packet *packet)
{
    struct iphdr ip;
    if (!read_header(frame, offset, &ip, sizeof(ip)) || ip.version != 4 || ip.ihl < 5) {
        leave_to_linux(packet, REASON_MALFORMED);
        return;
    }
    packet->destination.ip_version = 4;
    packet->destination.address[2] = bpf_htonl(0xffff);
    packet->destination.address[3] = ip.daddr;
    packet->source[2] = bpf_htonl(0xffff);
    packet->source[3] = ip.saddr;

    if (__builtin_expect(ip.frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET), 0)) {
        const __u32 position = (bpf_ntohs(ip.frag_off) & IPV4_FRAGMENT_OFFSET) * FRAGMENT_UNIT;
        leave_to_linux(packet, REASON_FRAGMENT);
        packet->fragment_id = ip.id;
        if (position) {
            note_later_fragment(packet, ip.protocol, position);
            return;
        }
        packet->traits = TRAIT_FIRST_FRAGMENT;
    } else if (__builtin_expect(ip.ihl == 5 && ip.protocol != IPPROTO_AH, true)) {
        packet->protocol = ip.protocol;
        parse_transport(frame, offset + sizeof(ip), packet);
        return;
    }
    parse_chain(frame, packet, offset + ip.ihl * 4, ip.protocol);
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

    if (is_ipv6_extension(ip.nexthdr)) {
        parse_chain(frame, packet, offset + sizeof(ip), ip.nexthdr);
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
    return ethertype == bpf_htons(ETH_P_8021Q) || ethertype == bpf_htons(ETH_P_8021AD) ||
           ethertype == bpf_htons(ETH_P_QINQ1);
}

int parse_tagged(struct xdp_md *frame, struct packet *packet);

/* A tagged frame belongs to a VLAN device, whatever address it is for. */
__noinline int parse_tagged(struct xdp_md *frame, struct packet *packet)
{
    struct link_tail tag;
    __u32 offset = ETH_HLEN;

    if (!packet)
        return 0;
    packet->for_linux = REASON_VLAN;
#pragma nounroll
    for (int walked = 0; walked < MAX_VLAN_TAGS; walked++) {
        if (!read_header(frame, offset, &tag, sizeof(tag)))
            return 0;
        offset += sizeof(tag);
        if (!is_vlan(tag.ethertype)) {
            parse_network(frame, offset, tag.ethertype, packet);
            return 0;
        }
    }
    /* Linux strips any number of tags whose id is 0. */
    packet->traits = TRAIT_HIDES_ADDRESSES;
    return 0;
}

static __always_inline void parse(struct xdp_md *frame, struct packet *packet)
{
    struct link_tail ethernet;

    *packet = (struct packet){
        .protocol = PROTOCOL_UNKNOWN, .for_linux = REASON_NONE, .length = frame_length(frame)};
    if (!read_header(frame, ETH_HLEN - sizeof(ethernet), &ethernet, sizeof(ethernet)))
        leave_to_linux(packet, REASON_MALFORMED);
    else if (__builtin_expect(ethernet.ethertype == bpf_htons(ETH_P_IP), true))
        parse_network(frame, ETH_HLEN, bpf_htons(ETH_P_IP), packet);
    else if (ethernet.ethertype == bpf_htons(ETH_P_IPV6))
        parse_network(frame, ETH_HLEN, bpf_htons(ETH_P_IPV6), packet);
    else if (is_vlan(ethernet.ethertype))
        parse_tagged(frame, packet);
    else
        parse_network(frame, ETH_HLEN, 0, packet);
}
