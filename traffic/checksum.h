/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>
#include <string.h>

/* RFC 1071, four bytes at a time and in the machine's own byte order. */
static inline uint64_t sum_bytes(const void *start, size_t length)
{
    const uint8_t *bytes = start;
    uint64_t sum = 0;
    uint32_t word;

    for (; length >= sizeof(word); bytes += sizeof(word), length -= sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        sum += word;
    }
    word = 0;
    memcpy(&word, bytes, length);
    return sum + word;
}

static inline uint16_t finish_checksum(uint64_t sum)
{
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum;
}
