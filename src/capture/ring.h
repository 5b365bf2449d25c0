/* SPDX-License-Identifier: MIT */
/*
 * What a capture shares with a program. The capturing process makes a sealed memfd and passes it
 * with the verb "capture". The program cuts it into one ring for each worker, and writes to them
 * until the connection ends. Each side keeps its own position, and trusts nothing that it reads.
 */
#pragma once

#include "wire/bytes.h"

#include <linux/filter.h>
#include <stdatomic.h>
#include <time.h>

enum {
    CAPTURE_MAX_AT_ONCE = 4,
    CAPTURE_MAX_SNAP_LENGTH = 262144,
    CAPTURE_MAX_INSTRUCTIONS = 4096,
    CAPTURE_MIN_RING = 128 << 10,
    CAPTURE_MAX_MEMORY = 1 << 30,
};

struct capture_request {
    uint32_t snap_length;
    uint32_t instruction_count; /* at least 1 */
    struct sock_filter instructions[];
};

struct capture_reply {
    uint32_t ring_count;
};

/* Positions count bytes from the start of the capture. Records wrap around. */
struct capture_ring {
    _Atomic uint64_t written;
    _Atomic uint64_t seen; /* frames, before the filter */
    _Atomic uint64_t lost; /* frames that passed it and found no room */
    /* Set from before the clock is read until the records with that time are published. */
    _Atomic uint32_t is_writing;
    _Alignas(128) _Atomic uint64_t read;
    _Alignas(128) uint8_t bytes[];
};

/* The kept bytes follow it. */
struct capture_record {
    uint64_t time;
    uint64_t lost_before; /* since the ring's previous record */
    uint32_t length;
    uint32_t kept;
    uint32_t is_outgoing;
    uint32_t unused;
};

/* Nanoseconds on the one clock that time namespaces leave alone. */
static inline uint64_t capture_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* With its header. */
static inline size_t capture_ring_size(size_t memory_size, uint32_t ring_count)
{
    return memory_size / ring_count / sizeof(struct capture_ring) * sizeof(struct capture_ring);
}

static inline void capture_ring_put(struct capture_ring *ring, size_t capacity, uint64_t position,
                                    const void *data, size_t size)
{
    size_t at = position % capacity;
    size_t first = min_u64(size, capacity - at);
    memcpy(ring->bytes + at, data, first);
    memcpy(ring->bytes, (const uint8_t *)data + first, size - first);
}

static inline void capture_ring_get(const struct capture_ring *ring, size_t capacity,
                                    uint64_t position, void *data, size_t size)
{
    size_t at = position % capacity;
    size_t first = min_u64(size, capacity - at);
    memcpy(data, ring->bytes + at, first);
    memcpy((uint8_t *)data + first, ring->bytes, size - first);
}
