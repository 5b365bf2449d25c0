/* SPDX-License-Identifier: MIT */
#include "httpd/primes.h"

#include <stdbool.h>

static bool is_prime(uint32_t number)
{
    for (uint32_t divisor = 2; (uint64_t)divisor * divisor <= number; divisor++) {
        if (number % divisor == 0)
            return false;
    }
    return true;
}

uint32_t count_primes_below(uint32_t limit)
{
    /* The volatile read stops a compiler from reusing an earlier call's result. */
    const volatile uint32_t opaque_limit = limit;
    uint32_t end = opaque_limit;
    uint32_t count = 0;
    for (uint32_t number = 2; number < end; number++)
        count += is_prime(number);
    return count;
}
