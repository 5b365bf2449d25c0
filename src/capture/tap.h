/* SPDX-License-Identifier: MIT */
/* A program's side of a capture. Writing makes no system call, and never waits. */
#pragma once

#include "capture/ring.h"
#include "io/io.h"

/* One worker's part, which needs that worker's lock. */
struct tap {
    _Alignas(64) struct tap *next; /* the worker's other captures */
    const struct capture_request *request;
    struct capture_ring *ring;
    size_t capacity;
    uint64_t written;
    uint64_t read; /* as last seen */
    uint64_t seen;
    uint64_t lost;
    uint64_t lost_and_told;
    bool is_linked; /* into its worker's list */
};

struct capture {
    struct capture_request *request;
    void *memory;
    size_t memory_size;
    struct tap taps[];
};

/*
 * Checks another process's request and memfd, and makes `count` taps. -EINVAL for either of those,
 * -ENOBUFS if the memory is too little for so many, or another negative errno value.
 */
int capture_open(const void *request, size_t size, int memory, unsigned count,
                 struct capture **capture);
void capture_close(struct capture *capture);

/* These write to a list of taps. */
void tap_received(struct tap *taps, const struct piece *pieces, const uint8_t *piece_counts,
                  unsigned count);
/* Frames of length 0 are left out. Call it before sending, so that no reply can seem earlier. */
void tap_sending(struct tap *taps, const struct io_frame *frames, unsigned count);
/* A frame of segment_write's that Linux is to address. It is shown with MAC addresses of zero. */
void tap_sending_unaddressed(struct tap *taps, const uint8_t *frame);
