/* SPDX-License-Identifier: MIT */
/* Sequence numbers and timestamps compare modulo 2^32 (RFC 9293 §3.4, RFC 7323 §5.2). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline bool seq_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

static inline bool seq_after(uint32_t a, uint32_t b)
{
    return seq_before(b, a);
}

/* Both ends included. */
static inline bool seq_between(uint32_t seq, uint32_t first, uint32_t last)
{
    return seq - first <= last - first;
}
