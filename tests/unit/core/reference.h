/* SPDX-License-Identifier: MIT */
/* The Internet checksum and the frames around it, made the slow and obvious way. */
#pragma once

#include "common/stream.h"
#include "wire/segment.h"

/* RFC 1071 §1, in host order and not complemented. */
static inline uint16_t reference_sum(uint32_t sum, const uint8_t *data, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        sum += at % 2 ? data[at] : data[at] << 8;
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return (uint16_t)sum;
}

struct recipe {
    bool ipv6;
    const char *ip_extras; /* IPv4 options, or IPv6 extension headers */
    uint32_t ip_extras_length;
    uint8_t first_extension;
    const char *options;
    uint32_t options_length;
    uint32_t payload;
};

#define IP_EXTRAS(bytes) .ip_extras = (bytes), .ip_extras_length = sizeof(bytes) - 1
#define OPTIONS(bytes) .options = (bytes), .options_length = sizeof(bytes) - 1

/* From host 2, port 40000, to host 1, port 80. */
struct frame {
    uint8_t data[ETHERNET_HEADER + IPV6_HEADER + UINT16_MAX];
    uint32_t length;
    uint32_t tcp; /* its offset */
    bool ipv6;
};

static inline uint8_t *frame_source(struct frame *frame)
{
    return frame->data + ETHERNET_HEADER + (frame->ipv6 ? 8 : 12);
}

static inline uint16_t frame_pseudo_sum(struct frame *frame)
{
    uint8_t rest[4] = {0, IP_PROTOCOL_TCP};
    store_be16(rest + 2, (uint16_t)(frame->length - frame->tcp));
    return reference_sum(reference_sum(0, rest, 4), frame_source(frame), frame->ipv6 ? 32 : 8);
}

/* Makes the checksums right for whatever the frame now holds. */
static inline void frame_seal(struct frame *frame)
{
    uint8_t *ip = frame->data + ETHERNET_HEADER;
    uint8_t *tcp = frame->data + frame->tcp;
    if (!frame->ipv6) {
        store_be16(ip + 10, 0);
        store_be16(ip + 10, ~reference_sum(0, ip, frame->tcp - ETHERNET_HEADER));
    }
    store_be16(tcp + 16, 0);
    store_be16(tcp + 16, ~reference_sum(frame_pseudo_sum(frame), tcp, frame->length - frame->tcp));
}

static inline void frame_append(struct frame *frame, const void *bytes, uint32_t length)
{
    if (length > 0)
        memcpy(frame->data + frame->length, bytes, length);
    frame->length += length;
}

static inline void frame_make(struct frame *frame, struct recipe recipe)
{
    static const uint8_t v4[] = {0x08, 0, 0x45, 0,   0,  0, 0, 0,   0x40, 0, 64,
                                 6,    0, 0,    198, 18, 0, 2, 198, 18,   0, 1};
    static const uint8_t v6[] = {0x86, 0xdd, 0x60, [8] = 6, 64, 0xfd, [25] = 2, 0xfd, [41] = 1};
    static const uint8_t tcp[] = {0x9c, 0x40, 0,    80,   0xf1, 2,    3, 4, 0xf5, 6,
                                  7,    8,    0x50, 0x18, 0xab, 0xcd, 0, 0, 0,    0};
    uint8_t *ip = frame->data + ETHERNET_HEADER;

    frame->ipv6 = recipe.ipv6;
    frame->length = 0;
    frame_append(frame, (uint8_t[2 * MAC_SIZE]){0}, 2 * MAC_SIZE);
    frame_append(frame, recipe.ipv6 ? v6 : v4, recipe.ipv6 ? sizeof(v6) : sizeof(v4));
    frame_append(frame, recipe.ip_extras, recipe.ip_extras_length);
    frame->tcp = frame->length;
    frame_append(frame, tcp, sizeof(tcp));
    frame_append(frame, recipe.options, recipe.options_length);
    frame_append(frame, stream_at(0), recipe.payload);

    frame->data[frame->tcp + 12] += recipe.options_length / 4 << 4;
    if (recipe.ipv6) {
        store_be16(ip + 4, (uint16_t)(frame->length - ETHERNET_HEADER - IPV6_HEADER));
        ip[6] = recipe.ip_extras ? recipe.first_extension : IP_PROTOCOL_TCP;
    } else {
        ip[0] += recipe.ip_extras_length / 4;
        store_be16(ip + 2, (uint16_t)(frame->length - ETHERNET_HEADER));
    }
    frame_seal(frame);
}
