/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Lengths that the verifier lets a helper copy. */
#pragma once

#include <linux/types.h>

#include <bpf/bpf_helpers.h>

/*
 * Gives back a length from 1 to `most`. The verifier must see those bounds on the very register
 * that is passed, and in Linux 6.1, "not 0" is no bound.
 */
static __always_inline __u64 bounded_length(__u64 length, const __u32 most)
{
    __u64 last = length - 1;
    asm volatile("" : "+r"(last));
    if (last > most - 1)
        last = most - 1;
    asm volatile("" : "+r"(last));
    return last + 1;
}
