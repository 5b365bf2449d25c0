/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The scrubber: sends what the guard has let through on a dirty VLAN back out on a clean one. */
#pragma once

#include "constants.h"
#include "edition.h"
#include "packet.h"
#include "parse.h"
#include "scrub_layout.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

EDITION_MAPS(scrub);

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, EDITION_BANKS);
    __type(key, __u32);
    __type(value, struct scrub_bank);
} scrub_banks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRUB_VLAN_IDS);
    __type(key, __u32);
    __type(value, struct scrub_counts);
} scrub_counts SEC(".maps");

enum {
    VLAN_ID_MASK = SCRUB_VLAN_IDS - 1,
    MAC_WORDS = ETH_ALEN / 2,
};

struct tagged_ethernet {
    __be16 destination[MAC_WORDS];
    __be16 source[MAC_WORDS];
    __be16 ethertype;
    __be16 tag; /* priority, drop eligibility and id */
};

static __always_inline bool is_kept(const struct scrub_route *route, const __be32 *address)
{
#pragma unroll
    for (__u32 i = 0; i < SCRUB_MAX_KEPT; i++) {
        const __be32 *kept = route->kept[i];
        if (i >= route->kept_count)
            break;
        if (!((kept[0] ^ address[0]) | (kept[1] ^ address[1]) | (kept[2] ^ address[2]) |
              (kept[3] ^ address[3])))
            return true;
    }
    return false;
}

static __always_inline bool is_in_transit(struct xdp_md *frame, const struct packet *packet,
                                          const struct scrub_route *route)
{
    const __be32 *address = packet->destination.address;
    /* fe80::/10 (RFC 4291 §2.5.6) */
    const bool is_link_local = (address[0] & bpf_htonl(0xffc00000)) == bpf_htonl(0xfe800000);

    return packet->destination.ip_version && !is_link_local && !is_kept(route, address) &&
           !is_neighbour_discovery(frame, packet);
}

/* The frame was addressed to this host, so that address is the sender's from here on. */
static __always_inline void address_to(struct tagged_ethernet *ethernet, const __be16 *next_hop)
{
#pragma unroll
    for (int i = 0; i < MAC_WORDS; i++) {
        ethernet->source[i] = ethernet->destination[i];
        ethernet->destination[i] = next_hop[i];
    }
}

int scrub_tagged(struct xdp_md *frame, const struct packet *packet);

/* Global, so that it is verified once and not for each path through the stages before it. */
__noinline int scrub_tagged(struct xdp_md *frame, const struct packet *packet)
{
    if (!(stages & STAGE_SCRUB) || !packet)
        return false;
    struct tagged_ethernet *ethernet = (void *)(long)frame->data;
    if ((void *)(ethernet + 1) > (void *)(long)frame->data_end || !is_vlan(ethernet->ethertype))
        return false;

    const __u32 in_force = bank_in_force(&scrub_edition);
    const __u16 tag = bpf_ntohs(ethernet->tag);
    const __u32 dirty = tag & VLAN_ID_MASK;
    const struct scrub_bank *bank = bpf_map_lookup_elem(&scrub_banks, &in_force);
    const struct scrub_route *route = bank ? &bank->routes[dirty] : NULL;
    if (!route || !route->clean)
        return false;

    const bool is_unicast = !(ethernet->destination[0] & bpf_htons(0x0100));
    const bool is_sent = is_unicast && is_in_transit(frame, packet, route);
    struct scrub_counts *counts = bpf_map_lookup_elem(&scrub_counts, &dirty);
    if (counts) {
        struct tally *tally = is_sent ? &counts->sent : &counts->passed;
        tally->frames++;
        tally->bytes += packet->length;
    }
    if (!is_sent)
        return false;

    const __be16 *next_hop = (const __be16 *)route->next_hop;
    ethernet->tag = bpf_htons((tag & ~VLAN_ID_MASK) | route->clean);
    if (next_hop[0] | next_hop[1] | next_hop[2])
        address_to(ethernet, next_hop);
    return true;
}

static __always_inline enum reason scrub(struct xdp_md *frame, struct packet *packet)
{
    return packet->for_linux == REASON_VLAN && scrub_tagged(frame, packet) ? REASON_SCRUBBED
                                                                           : REASON_NONE;
}
