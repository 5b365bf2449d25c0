/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What an operator edits is kept in two banks. XDP reads one while a command writes the other, and
 * one store of the edition, a word, puts that one in force. So a command can die at any moment.
 *
 *     bit 0      the bank
 *     bits 63-1  0, or the time since boot, in ns, from which the other bank is in force again
 */
#pragma once

#include <linux/types.h>

enum {
    EDITION_BANKS = 2
};

static inline __u64 edition_trial_end(__u64 edition)
{
    return edition & ~1ULL;
}

static inline __u32 edition_bank_at(__u64 edition, __u64 now)
{
    return (edition & 1) ^ (edition_trial_end(edition) && now >= edition_trial_end(edition));
}
