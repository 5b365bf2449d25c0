/* SPDX-License-Identifier: MIT */
/* Random numbers that depend on nothing but the seed. */
#pragma once

#include "wire/bytes.h"

#include <stdbool.h>
#include <stddef.h>

struct random {
    uint64_t state;
};

/* SplitMix64, under which neighbouring seeds have unrelated sequences. */
static inline uint64_t random_next(struct random *random)
{
    uint64_t value = random->state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/* Both ends included. */
static inline uint64_t random_between(struct random *random, uint64_t low, uint64_t high)
{
    return low + (uint64_t)(random_next(random) * ((__uint128_t)(high - low) + 1) >> 64);
}

/* The same, with every order of magnitude about as likely as the next. */
static inline uint64_t random_magnitude(struct random *random, uint64_t low, uint64_t high)
{
    uint64_t bits =
        random_between(random, 63 - __builtin_clzll(low | 1), 63 - __builtin_clzll(high | 1));
    uint64_t floor = bits == 0 || (1ULL << bits) < low ? low : 1ULL << bits;
    return random_between(random, floor, min_u64(high, (2ULL << bits) - 1));
}

static inline bool random_percent(struct random *random, unsigned percent)
{
    return random_next(random) % 100 < percent;
}

static inline void random_fill(struct random *random, void *memory, size_t size)
{
    for (size_t at = 0; at < size; at++)
        ((uint8_t *)memory)[at] = (uint8_t)random_next(random);
}
