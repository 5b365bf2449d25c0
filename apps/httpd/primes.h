/* SPDX-License-Identifier: MIT */
#ifndef HTTPD_PRIMES_H
#define HTTPD_PRIMES_H

#include <stdint.h>

/* Counts by trial division, afresh on every call: the work is the purpose. */
uint32_t count_primes_below(uint32_t limit);

#endif
