/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the rules know of a packet. Here is read what no other stage needs. */
#pragma once

#include "packet.h"
#include "read.h"
#include "rule_hash.h"
#include "rule_match.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum {
    FRAGMENT_HEADER_SIZE = 8,
    UDP_HEADER_SIZE = 8,
    TCP_FLAGS_WORD = 12, /* RFC 9293 §3.1 */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct rule_datagram);
} rule_datagrams SEC(".maps");

union header_word {
    __u8 bytes[4];
    __be16 halves[2];
} __attribute__((aligned(4)));

static __always_inline struct rule_range exactly(__u32 number)
{
    const __u16 capped = number < 0xffff ? number : 0xffff;
    return (struct rule_range){capped, capped};
}

static __always_inline void show_tcp_flags(struct xdp_md *frame, const struct packet *packet,
                                           __u32 end, struct rule_terms *terms)
{
    const __u32 offset = packet->transport_offset + TCP_FLAGS_WORD;
    const __u32 usual = ETH_HLEN + 20 + TCP_FLAGS_WORD;
    union header_word word;

    if (offset + sizeof(word) > end ||
        !(offset == usual ? read_header(frame, usual, &word, sizeof(word))
                          : read_header(frame, offset, &word, sizeof(word))))
        return;
    terms->facts |= word.bytes[1] << FACT_TCP_FLAGS_SHIFT;
    terms->mask |= FACT_TCP_FLAGS;
}

/* Only a UDP header tells it, and may lie. A datagram is no shorter than any piece of it. */
static __always_inline struct rule_range datagram_length(struct xdp_md *frame,
                                                         const struct packet *packet, __u32 end)
{
    const __u32 start =
        packet->network_offset + (packet->destination.ip_version == 6 ? FRAGMENT_HEADER_SIZE : 0);
    const __u32 udp = packet->transport_offset;
    union header_word word;

    if (packet->protocol == IPPROTO_UDP && udp && udp + UDP_HEADER_SIZE <= end &&
        read_header(frame, udp + 4, &word, sizeof(word)) && udp + bpf_ntohs(word.halves[0]) >= end)
        return exactly(udp - start + bpf_ntohs(word.halves[0]));
    return (struct rule_range){exactly(end - start).least, 0xffff};
}

static __always_inline void show_terms(struct xdp_md *frame, const struct packet *packet,
                                       struct rule_terms *terms)
{
    const struct rule_range any = {0, 0xffff};
    const __u32 protocol = packet->protocol;
    const __u32 end = end_of_ip(frame, packet);

    *terms = (struct rule_terms){packet->destination.ip_version == 6 ? FACT_IPV6 : 0, FACT_IPV6,
                                 any, any, any};
    if (packet->traits & (TRAIT_FIRST_FRAGMENT | TRAIT_LATER_FRAGMENT))
        terms->length = datagram_length(frame, packet, end);
    else
        terms->length = exactly(end - packet->network_offset);
    if (packet->traits & TRAIT_AUTHENTICATED) {
        terms->facts |= FACT_AUTHENTICATED;
        terms->mask |= FACT_AUTHENTICATED;
    }
    if (protocol == PROTOCOL_UNKNOWN)
        return;
    terms->facts |= protocol;
    terms->mask |= FACT_PROTOCOL | FACT_HAS_PORTS | FACT_AUTHENTICATED;
    if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
        return;
    terms->facts |= FACT_HAS_PORTS;
    if (!packet->transport_offset || packet->transport_offset + sizeof(struct ports) > end)
        return;
    terms->source_port = exactly(packet->source_port);
    terms->destination_port = exactly(packet->destination.port);
    if (protocol == IPPROTO_TCP)
        show_tcp_flags(frame, packet, end, terms);
}

static __always_inline __u64 word_pair(const __be32 *words)
{
    const union {
        __be32 halves[2];
        __u64 whole;
    } pair = {{words[0], words[1]}};
    return pair.whole;
}

static __always_inline void show_subject(struct xdp_md *frame, const struct packet *packet,
                                         struct rule_subject *subject)
{
    show_terms(frame, packet, &subject->terms);
    subject->source[0] = word_pair(packet->source);
    subject->source[1] = word_pair(packet->source + 2);
    subject->destination[0] = word_pair(packet->destination.address);
    subject->destination[1] = word_pair(packet->destination.address + 2);
    /* A dual-stack UDP socket takes IPv6 from ::ffff:a.b.c.d for IPv4 (RFC 4942 §2.2). */
    if (packet->destination.ip_version == 6 && !subject->source[0] &&
        packet->source[2] == bpf_htonl(0xffff))
        subject->terms.mask &= ~FACT_IPV6;
}

/*
 * A first fragment leaves what it shows to the later ones. False for one that finds nothing. To
 * lose or mix up an entry opens no hole, since the first fragment is judged on its own.
 */
static __noinline bool share_terms(const struct rule_bank *bank, const struct packet *packet,
                                   struct rule_subject *subject)
{
    const __u64 addresses[] = {subject->source[0], subject->source[1], subject->destination[0],
                               subject->destination[1], packet->fragment_id};
    const __u64 hash = rule_hash(bank->key[0], bank->key[1], addresses, 5);
    const __u32 index = hash & bank->datagram_mask;
    struct rule_datagram *datagram = bpf_map_lookup_elem(&rule_datagrams, &index);
    struct rule_terms *terms = &subject->terms;

    if (!datagram)
        return false;
    if (packet->traits & TRAIT_FIRST_FRAGMENT) {
        *datagram = (struct rule_datagram){hash >> 32, *terms};
        return true;
    }
    if (datagram->hash != hash >> 32 ||
        (datagram->terms.facts ^ terms->facts) & terms->mask & (FACT_PROTOCOL | FACT_IPV6))
        return false;
    const struct rule_range own_length = terms->length;
    *terms = datagram->terms;
    if (own_length.least > terms->length.most)
        terms->length = own_length;
    return true;
}
