/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* XDP's side of a stage that has two banks. */
#pragma once

#include "edition_layout.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* Editors take turns by putting a socket in the lock, which the kernel takes out if they die. */
#define EDITION_MAPS(stage)                 \
    struct {                                \
        __uint(type, BPF_MAP_TYPE_ARRAY);   \
        __uint(map_flags, BPF_F_MMAPABLE);  \
        __uint(max_entries, 1);             \
        __type(key, __u32);                 \
        __type(value, __u64);               \
    } stage##_edition SEC(".maps");         \
    struct {                                \
        __uint(type, BPF_MAP_TYPE_SOCKMAP); \
        __uint(max_entries, 1);             \
        __type(key, __u32);                 \
        __type(value, __u64);               \
    } stage##_lock SEC(".maps")

/* Ask once for a frame. */
static __always_inline __u32 bank_in_force(void *edition_map)
{
    const __u32 only = 0;
    const volatile __u64 *word = bpf_map_lookup_elem(edition_map, &only);
    const __u64 edition = word ? *word : 0;

    if (__builtin_expect(!edition_trial_end(edition), 1))
        return edition & 1;
    return edition_bank_at(edition, bpf_ktime_get_boot_ns());
}
