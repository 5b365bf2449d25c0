/* SPDX-License-Identifier: MIT */
#include "common/stream.h"

#include "common/random.h"

const uint8_t *stream_at(uint64_t offset)
{
    static uint8_t bytes[2 * STREAM_PERIOD];
    static bool filled;
    if (!filled) {
        random_fill(&(struct random){1}, bytes, STREAM_PERIOD);
        memcpy(bytes + STREAM_PERIOD, bytes, STREAM_PERIOD);
        filled = true;
    }
    return bytes + offset % STREAM_PERIOD;
}
