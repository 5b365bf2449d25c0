/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Spreads Linux's frames over chosen CPUs, by flow. */
#pragma once

#include "constants.h"
#include "edition.h"
#include "packet.h"
#include "spread_checksum.h"
#include "spread_layout.h"
#include "steer.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

EDITION_MAPS(spread);

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, EDITION_BANKS);
    __type(key, __u32);
    __type(value, struct spread_bank);
} spread_banks SEC(".maps");

/* The loader gives these two an entry for each possible CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_CPUMAP);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} spread_queues SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct tally);
} spread_counts SEC(".maps");

/* Multiply-shift, which is universal, with a mix so that runs of ports spread evenly too. */
static __always_inline __u32 bucket_of(const struct packet *packet, __u32 ports, const __u64 *key)
{
    __u64 hash = key[SPREAD_FLOW_WORDS] + key[SPREAD_FLOW_WORDS - 1] * ports;
#pragma unroll
    for (int i = 0; i < 4; i++)
        hash += key[i] * packet->source[i] + key[4 + i] * packet->destination.address[i];
    return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 >> (64 - SPREAD_BUCKET_BITS);
}

static __always_inline bool has_several_buffers(struct xdp_md *frame, const struct packet *packet)
{
    return packet->length > (__u64)frame->data_end - frame->data;
}

static __always_inline bool queue_has_socket(struct xdp_md *frame)
{
#pragma nounroll
    for (__u32 seat = 0; seat < LAYOUT_SEATS; seat++)
        if (has_socket(queue_slot(seat, frame->rx_queue_index)))
            return true;
    return false;
}

/* Their senders leave no checksum to a device. */
static __always_inline bool is_always_summed(const struct packet *packet)
{
    return packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_ICMPV6;
}

int spread_frame(struct xdp_md *frame, const struct packet *packet);

/* Global, so that it is verified once and not for each path through the stages before it. */
__noinline int spread_frame(struct xdp_md *frame, const struct packet *packet)
{
    if (!(stages & STAGE_SPREAD) || !packet)
        return false;
    const __u32 in_force = bank_in_force(&spread_edition);
    const struct spread_bank *bank = bpf_map_lookup_elem(&spread_banks, &in_force);
    if (!bank || !bank->queue_size)
        return false;
    /* ARP and ND must not wait in a queue that a flood has filled. */
    if (!packet->destination.ip_version || is_neighbour_discovery(frame, packet))
        return false;
    if (bank->flags & SPREAD_ZERO_COPY && has_several_buffers(frame, packet) &&
        queue_has_socket(frame))
        return false;

    const bool is_fragment = packet->traits & (TRAIT_FIRST_FRAGMENT | TRAIT_LATER_FRAGMENT);
    const bool has_ports = !is_fragment && packet->transport_offset &&
                           (packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP);
    struct checksum_repair repair = {0};
    if (bank->flags & SPREAD_CHECK_SUMS && !is_fragment && !is_always_summed(packet) &&
        !(has_ports && can_vouch_for_checksum(frame, packet, &repair)))
        return false;

    const __u32 ports = has_ports && !(bank->flags & SPREAD_NO_PORTS)
                            ? packet->source_port << 16 | packet->destination.port
                            : 0;
    const __u32 cpu = bank->cpus[bucket_of(packet, ports, bank->key)];
    if (bpf_redirect_map(&spread_queues, cpu, XDP_PASS) != XDP_REDIRECT)
        return false;
    if (repair.offset)
        bpf_xdp_store_bytes(frame, repair.offset, &repair.checksum, sizeof(repair.checksum));

    struct tally *tally = bpf_map_lookup_elem(&spread_counts, &cpu);
    if (tally) {
        tally->frames++;
        tally->bytes += packet->length;
    }
    return true;
}

static __always_inline enum reason spread(struct xdp_md *frame, const struct packet *packet,
                                          enum reason reason)
{
    return spread_frame(frame, packet) ? REASON_SPREAD : reason;
}
