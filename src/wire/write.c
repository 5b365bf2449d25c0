/* SPDX-License-Identifier: MIT */
#include "wire/checksum.h"
#include "wire/segment.h"

enum {
    HOP_LIMIT = 64,
    IPV4_DONT_FRAGMENT = 0x4000,
    MSS_PREFIX = 0x02040000,          /* kind 2, length 4 */
    WINDOW_SCALE_PREFIX = 0x01030300, /* no-operation, kind 3, length 3 */
};

/* Sums a word as it is stored, since reading it back would wait for the store. */
static inline uint64_t put_word(uint8_t *at, uint32_t word)
{
    store_be32(at, word);
    return htobe32(word);
}

static void write_ipv4(uint8_t *ip, const struct flow *flow, uint32_t tcp_length)
{
    uint64_t sum = put_word(ip, 0x45000000 | (IPV4_HEADER + tcp_length));
    /* RFC 6864 §4.1: a datagram that may not be fragmented needs no identification. */
    sum += put_word(ip + 4, IPV4_DONT_FRAGMENT);
    sum += put_word(ip + 8, HOP_LIMIT << 24 | IP_PROTOCOL_TCP << 16);
    memcpy(ip + 12, &flow->local.words[3], 4);
    memcpy(ip + 16, &flow->remote.words[3], 4);
    checksum_store(ip + 10, sum + flow->local.words[3] + flow->remote.words[3]);
}

static void write_ipv6(uint8_t *ip, const struct flow *flow, uint32_t tcp_length)
{
    store_be32(ip, 0x60000000);
    store_be32(ip + 4, tcp_length << 16 | IP_PROTOCOL_TCP << 8 | HOP_LIMIT);
    memcpy(ip + 8, flow->local.bytes, 16);
    memcpy(ip + 24, flow->remote.bytes, 16);
}

static uint64_t write_options(uint8_t *at, const struct segment_header *header)
{
    uint64_t sum = 0;
    if (header->options & OPTION_MSS) {
        sum += put_word(at, MSS_PREFIX | header->mss);
        at += 4;
    }
    if (header->options & OPTION_WINDOW_SCALE) {
        sum += put_word(at, WINDOW_SCALE_PREFIX | header->window_scale);
        at += 4;
    }
    if (header->options & OPTION_TIMESTAMPS) {
        sum += put_word(at, TCP_TIMESTAMP_PREFIX);
        sum += put_word(at + 4, header->ts_value);
        sum += put_word(at + 8, header->ts_echo);
    }
    return sum;
}

uint32_t segment_write(uint8_t *frame, const struct flow *flow, const struct segment_header *header,
                       uint32_t payload_length)
{
    uint32_t header_size = segment_header_size(header);
    uint32_t tcp_length = header_size + payload_length;
    uint8_t *tcp = frame + ETHERNET_HEADER;

    if (ip_is_v4(&flow->local)) {
        store_be16(tcp - 2, ETHERTYPE_V4);
        write_ipv4(tcp, flow, tcp_length);
        tcp += IPV4_HEADER;
    } else {
        store_be16(tcp - 2, ETHERTYPE_V6);
        write_ipv6(tcp, flow, tcp_length);
        tcp += IPV6_HEADER;
    }

    uint64_t sum = checksum_pseudo_header(flow, tcp_length);
    sum += put_word(tcp, (uint32_t)flow->local_port << 16 | flow->remote_port);
    sum += put_word(tcp + 4, header->seq);
    sum += put_word(tcp + 8, header->ack);
    sum += put_word(tcp + 12, header_size << 26 | (uint32_t)header->flags << 16 | header->window);
    store_be32(tcp + 16, 0);
    sum += write_options(tcp + TCP_HEADER, header);
    if (payload_length)
        sum += checksum_partial(tcp + header_size, payload_length);
    checksum_store(tcp + 16, sum);

    /* In zero-copy mode no driver pads for us. */
    uint32_t length = (uint32_t)(tcp - frame) + tcp_length;
    if (unlikely(length < ETHERNET_MINIMUM)) {
        memset(frame + length, 0, ETHERNET_MINIMUM - length);
        return ETHERNET_MINIMUM;
    }
    return length;
}

struct flow segment_written_flow(const uint8_t *frame)
{
    const uint8_t *ip = frame + ETHERNET_HEADER;
    bool v4 = load_be16(ip - 2) == ETHERTYPE_V4;
    const uint8_t *tcp = ip + (v4 ? IPV4_HEADER : IPV6_HEADER);
    return (struct flow){
        .local = v4 ? ip_from_v4(ip + 12) : ip_from_v6(ip + 8),
        .remote = v4 ? ip_from_v4(ip + 16) : ip_from_v6(ip + 24),
        .local_port = load_be16(tcp),
        .remote_port = load_be16(tcp + 2),
    };
}
