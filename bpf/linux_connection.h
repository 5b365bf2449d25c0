/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* On a port that changes hands, leaves each connection with the stack that accepted it. */
#pragma once

#include "packet.h"
#include "read.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum {
    TCP_FLAGS_OFFSET = 13, /* RFC 9293 §3.1 */
    TCP_SYN = 0x02,
    TCP_ACK = 0x10,
    NO_SOCKET = 0, /* beside the states BPF_TCP_* */
};

static __always_inline bool asks_to_connect(struct xdp_md *frame, const struct packet *packet)
{
    __u8 flags = 0;
    return !packet->quote_offset &&
           bpf_xdp_load_bytes(frame, packet->transport_offset + TCP_FLAGS_OFFSET, &flags, 1) == 0 &&
           (flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
}

static __always_inline __u32 state_of(struct xdp_md *frame, struct bpf_sock_tuple *tuple,
                                      __u32 size)
{
    struct bpf_sock *socket = bpf_skc_lookup_tcp(frame, tuple, size, BPF_F_CURRENT_NETNS, 0);
    if (!socket)
        return NO_SOCKET;
    const __u32 state = socket->state;
    bpf_sk_release(socket);
    return state;
}

/* Of the socket to which Linux would give the segment, or an answer to the quoted one. */
static __always_inline __u32 state_in_linux(struct xdp_md *frame, const struct packet *packet)
{
    const struct endpoint *local = &packet->destination;
    const __u32 quote = packet->quote_offset;
    struct bpf_sock_tuple tuple;
    struct ports ports = {0};

    /* The parser has been over all of these bytes, so no load fails. */
    __builtin_memset(&tuple, 0, sizeof(tuple));
    bpf_xdp_load_bytes(frame, packet->transport_offset, &ports, sizeof(ports));
    const __be16 remote_port = quote ? ports.destination : ports.source;

    if (local->ip_version == 4) {
        const __u32 remote = quote ? quote + __builtin_offsetof(struct iphdr, daddr)
                                   : ETH_HLEN + __builtin_offsetof(struct iphdr, saddr);
        bpf_xdp_load_bytes(frame, remote, &tuple.ipv4.saddr, sizeof(tuple.ipv4.saddr));
        tuple.ipv4.daddr = local->address[3];
        tuple.ipv4.sport = remote_port;
        tuple.ipv4.dport = bpf_htons(local->port);
        return state_of(frame, &tuple, sizeof(tuple.ipv4));
    }
    const __u32 remote = quote ? quote + __builtin_offsetof(struct ipv6hdr, daddr)
                               : ETH_HLEN + __builtin_offsetof(struct ipv6hdr, saddr);
    bpf_xdp_load_bytes(frame, remote, tuple.ipv6.saddr, sizeof(tuple.ipv6.saddr));
    __builtin_memcpy(tuple.ipv6.daddr, local->address, sizeof(tuple.ipv6.daddr));
    tuple.ipv6.sport = remote_port;
    tuple.ipv6.dport = bpf_htons(local->port);
    return state_of(frame, &tuple, sizeof(tuple.ipv6));
}

int is_for_linux(struct xdp_md *frame, const struct packet *packet, struct steering *table,
                 __u32 port_flags);

/*
 * A listener is the program's own, and what a stray ACK finds too. TIME_WAIT does not count: a
 * client that reuses its port would go to Linux and leave TIME_WAIT there again, without end.
 * On a draining port, though, a listener is a successor's, and new clients are its own.
 */
__noinline int is_for_linux(struct xdp_md *frame, const struct packet *packet,
                            struct steering *table, __u32 port_flags)
{
    /* Being global, it is verified once, and not for each seat. */
    if (!packet || !table)
        return false;
    const bool for_successor = port_flags & PORT_DRAINING && asks_to_connect(frame, packet);
    if (!for_successor && !(port_flags & PORT_IN_LINUX) && !table->has_successor)
        return false;

    const __u32 state = state_in_linux(frame, packet);
    if (state == NO_SOCKET)
        return false;
    if (for_successor)
        table->has_successor = true;
    return for_successor || (state != BPF_TCP_LISTEN && state != BPF_TCP_TIME_WAIT);
}
