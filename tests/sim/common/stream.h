/* SPDX-License-Identifier: MIT */
/* The bytes that tests send, as a function of their offset. */
#pragma once

#include <stdint.h>

/* A prime, so that no slip by a segment, a chunk or a window goes unseen. */
enum {
    STREAM_PERIOD = 131071
};

/* The next STREAM_PERIOD bytes from this offset on. */
const uint8_t *stream_at(uint64_t offset);
