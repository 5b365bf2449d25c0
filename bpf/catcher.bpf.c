/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Catches strays: segments of our connections that reach Linux's TCP, as by another interface.
 * Linux would answer them with a reset. Socket filters drop them, and copy them to our ring.
 */
#include "bounds.h"
#include "layout.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum {
    DROP = 0,
    KEEP = -1, /* all of its bytes */
    LOOPBACK = 1,
    TCP_FLAGS_OFFSET = 13,
    TCP_SYN = 0x02,
    TCP_ACK = 0x10,
    MARKS = 1 << 18,
    /* Ticks of 69 s. Two whole ones outlast a SYN cookie and the last SYN-ACK that Linux sends. */
    TICK_BITS = 36,
    MARK_TICKS = 2,
    MARK_IS_SET = 0x8000,
};

char licence[] SEC("license") = "Dual MIT/GPL";

/* The loader puts the program's relay in its place. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, LAYOUT_RELAY_SIZE);
} ring SEC(".maps");

/*
 * When Linux last saw a SYN of a flow with this hash. Flows that collide are left to Linux, so no
 * flood can make us take the last ACK of one of its own handshakes.
 */
struct marks {
    __u16 ticks[MARKS];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct marks);
} marks SEC(".maps");

/* A listener that stands in for the ports of outgoing connections, which have none. */
struct {
    __uint(type, BPF_MAP_TYPE_SOCKMAP);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} sink SEC(".maps");

__u8 outgoing_ports[65536 / 8];

union header {
    struct iphdr v4;
    struct ipv6hdr v6;
    __u16 halves[sizeof(struct ipv6hdr) / 2];
    __u32 words[sizeof(struct ipv6hdr) / 4];
};

/* Such an address names another host on each link. */
static __always_inline bool is_link_local(__u32 first_word)
{
    return bpf_ntohl(first_word) >> 22 == 0xfe80 >> 6;
}

/* False unless it may be ours. */
static __always_inline bool read_header(struct __sk_buff *packet, union header *ip)
{
    if (packet->ingress_ifindex == LOOPBACK)
        return false;
    if (packet->protocol == bpf_htons(ETH_P_IP))
        return bpf_skb_load_bytes_relative(packet, 0, ip, sizeof(ip->v4), BPF_HDR_START_NET) == 0;
    return bpf_skb_load_bytes_relative(packet, 0, ip, sizeof(ip->v6), BPF_HDR_START_NET) == 0 &&
           !is_link_local(ip->v6.saddr.in6_u.u6_addr32[0]);
}

/* Linux has dealt with options, extension headers and fragments. */
static __always_inline void make_plain(union header *ip, __u32 tcp_length)
{
    if (ip->v4.version == 6) {
        ip->v6.nexthdr = IPPROTO_TCP;
        ip->v6.payload_len = bpf_htons(tcp_length);
        return;
    }
    ip->v4.ihl = sizeof(ip->v4) / 4;
    ip->v4.tot_len = bpf_htons(sizeof(ip->v4) + tcp_length);
    ip->v4.frag_off = ip->v4.check = 0;
    __u32 sum = 0;
    for (unsigned i = 0; i < sizeof(ip->v4) / 2; i++)
        sum += ip->halves[i];
    sum = (sum & 0xffff) + (sum >> 16);
    ip->v4.check = ~(sum + (sum >> 16));
}

/* The frame's MAC addresses are zero, which tells it from those that XDP relays. */
static __always_inline void copy_to_ring(struct __sk_buff *packet, const union header *ip,
                                         __u64 length, const __u32 room)
{
    struct relayed_frame *record =
        bpf_ringbuf_reserve(&ring, sizeof(*record) + ETH_HLEN + sizeof(*ip) + room, 0);
    if (!record)
        return;
    length = bounded_length(length, room);

    const struct ethhdr link = {.h_proto = packet->protocol};
    __builtin_memcpy(record->bytes, &link, ETH_HLEN);
    __builtin_memcpy(record->bytes + ETH_HLEN, ip, sizeof(*ip));
    const __u32 headers = ETH_HLEN + (ip->v4.version == 4 ? sizeof(ip->v4) : sizeof(ip->v6));
    const bool failed = bpf_skb_load_bytes(packet, 0, record->bytes + headers, length);
    record->length = failed ? 0 : headers + length;
    bpf_ringbuf_submit(record, 0);
}

/* A filter sees the packet from its TCP header on. A record's size must be a constant. */
static __always_inline void take(struct __sk_buff *packet, union header *ip)
{
    const __u32 length = packet->len;
    make_plain(ip, length);
    if (length <= 128)
        copy_to_ring(packet, ip, length, 128);
    else if (length <= 1480)
        copy_to_ring(packet, ip, length, 1480);
    else if (length <= 8980)
        copy_to_ring(packet, ip, length, 8980);
    else if (length <= 65515)
        copy_to_ring(packet, ip, length, 65515);
}

static __always_inline __u32 hash_flow(const union header *ip, __u32 ports)
{
    const __u64 golden = 0x9e3779b97f4a7c15;
    __u64 hash = ports * golden;
    if (ip->v4.version == 4) {
        hash = ((hash ^ ip->v4.saddr) * golden ^ ip->v4.daddr) * golden;
    } else {
        for (unsigned i = 2; i < sizeof(*ip) / 4; i++)
            hash = (hash ^ ip->words[i]) * golden;
    }
    return (hash >> 40) % MARKS;
}

int on_listener(struct __sk_buff *packet);
int on_sink(struct __sk_buff *packet);
int to_sink(struct bpf_sk_lookup *lookup);

SEC("socket")
int on_listener(struct __sk_buff *packet)
{
    /* Linux's own connections inherit the filter. */
    const struct bpf_sock *socket = packet->sk;
    union header ip = {0};
    if (!socket || socket->state != BPF_TCP_LISTEN || !read_header(packet, &ip))
        return KEEP;

    const __u32 only = 0;
    struct marks *table = bpf_map_lookup_elem(&marks, &only);
    __u32 ports = 0;
    __u8 flags = 0;
    if (!table || bpf_skb_load_bytes(packet, 0, &ports, sizeof(ports)) ||
        bpf_skb_load_bytes(packet, TCP_FLAGS_OFFSET, &flags, sizeof(flags)))
        return KEEP;

    __u16 *mark = &table->ticks[hash_flow(&ip, ports)];
    const __u16 now = bpf_ktime_get_ns() >> TICK_BITS | MARK_IS_SET;
    if ((flags & (TCP_SYN | TCP_ACK)) == TCP_SYN) {
        *mark = now;
        return KEEP;
    }
    if (*mark && ((now - *mark) & (MARK_IS_SET - 1)) <= MARK_TICKS)
        return KEEP;
    take(packet, &ip);
    return DROP;
}

SEC("socket")
int on_sink(struct __sk_buff *packet)
{
    union header ip = {0};
    if (read_header(packet, &ip))
        take(packet, &ip);
    return DROP;
}

/*
 * What read_header would refuse must not go to the sink, where it would get no reset. A segment
 * over loopback shows here the interface that has its address.
 */
static __always_inline bool may_be_ours(const struct bpf_sk_lookup *lookup)
{
    if (lookup->protocol != IPPROTO_TCP || lookup->ingress_ifindex == LOOPBACK)
        return false;
    /* The other family's addresses read as zero. */
    __u32 difference = lookup->remote_ip4 ^ lookup->local_ip4;
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        difference |= lookup->remote_ip6[i] ^ lookup->local_ip6[i];
    return difference != 0 && !is_link_local(lookup->remote_ip6[0]);
}

/* Linux runs this for a segment that none of its connections takes. */
SEC("sk_lookup")
int to_sink(struct bpf_sk_lookup *lookup)
{
    const __u16 port = lookup->local_port;
    const __u32 only = 0;
    if (!(outgoing_ports[port / 8] & 1 << port % 8) || !may_be_ours(lookup))
        return SK_PASS;
    struct bpf_sock *socket = bpf_map_lookup_elem(&sink, &only);
    if (socket) {
        bpf_sk_assign(lookup, socket, 0);
        bpf_sk_release(socket);
    }
    return SK_PASS;
}
