/* SPDX-License-Identifier: MIT */
/* A rate limit in one word: each use runs up a debt of time, and the debt may reach one second. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct allowance {
    uint64_t paid_at;
};

static inline bool allowance_take(struct allowance *allowance, uint32_t a_second, uint64_t now)
{
    const uint64_t second = 1000000;
    const uint64_t debt =
        (allowance->paid_at > now ? allowance->paid_at - now : 0) + second / a_second;
    if (debt > second)
        return false;
    allowance->paid_at = now + debt;
    return true;
}
