/* SPDX-License-Identifier: MIT */
#include "wire/checksum.h"

/* Shorter data is summed before the vector code would have paid for its set-up. */
enum {
    VECTOR_THRESHOLD = 128,
    VECTOR_STEP = 64
};

typedef uint64_t lanes __attribute__((vector_size(32)));

static inline uint64_t sum_scalar(const uint8_t *data, size_t length)
{
    uint64_t sum = 0;
    for (; length >= 16; data += 16, length -= 16)
        sum += checksum_words(data, 16);
    if (length & 8) {
        sum += checksum_words(data, 8);
        data += 8;
    }
    if (length & 4) {
        sum += checksum_words(data, 4);
        data += 4;
    }
    if (length & 2) {
        sum += htobe16(load_be16(data));
        data += 2;
    }
    if (length & 1)
        sum += htobe16((uint16_t)(*data << 8));
    return sum;
}

/*
 * Each 64-bit lane holds two words. `whole` may overflow, but with the upper words' own sum taken
 * out again, what remains is exactly the sum of the lower ones. That saves a mask per load.
 */
static inline __attribute__((always_inline)) uint64_t sum_lanes(const uint8_t *data, size_t length)
{
    lanes whole = {0};
    lanes upper = {0};
    for (; length >= VECTOR_STEP; data += VECTOR_STEP, length -= VECTOR_STEP) {
        lanes first;
        lanes second;
        memcpy(&first, data, sizeof(first));
        memcpy(&second, data + sizeof(first), sizeof(second));
        whole += first + second;
        upper += (first >> 32) + (second >> 32);
    }
    lanes total = whole - (upper << 32) + upper;
    return total[0] + total[1] + total[2] + total[3] + sum_scalar(data, length);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static uint64_t sum_avx2(const uint8_t *data, size_t length)
{
    return sum_lanes(data, length);
}
#endif

uint64_t checksum_partial(const uint8_t *data, size_t length)
{
    if (length < VECTOR_THRESHOLD)
        return sum_scalar(data, length);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return sum_avx2(data, length);
#endif
    return sum_lanes(data, length);
}
