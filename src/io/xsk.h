/* SPDX-License-Identifier: MIT */
/* AF_XDP: one UMEM, and a socket on each of a worker's queues. */
#pragma once

#include "io/io.h"

enum {
    XSK_SMALL_FRAME = 2048,
    XSK_LARGE_FRAME = 4096,
    /* The kernel puts received frames this far into their buffers. */
    XSK_HEADROOM = 256,
};

enum xsk_copy_policy {
    XSK_PREFER_ZERO_COPY,
    XSK_REQUIRE_ZERO_COPY,
    XSK_COPY
};

struct xsk_config {
    int ifindex;
    /* The queues are first_queue, first_queue + queue_stride and so on. */
    unsigned first_queue;
    unsigned queue_stride;
    unsigned queue_count;
    uint32_t frame_size; /* small or large */
    enum xsk_copy_policy copy_policy;
};

struct xsk_outcome {
    bool zero_copy;
    bool multi_buffer;
    size_t locked_bytes;
    int failed_queue; /* -1 if it failed before any queue was tried */
};

/* Returns a negative errno value on failure, with nothing left open. */
int xsk_open(const struct xsk_config *config, struct io_memory memory, struct io **io,
             struct xsk_outcome *outcome);
