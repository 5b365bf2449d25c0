/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Finds the entry of a list that decides an address. Whatever the maps hold, the search ends. */
#pragma once

#include "edition.h"
#include "list_layout.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define LIST_ARRAY(name, element, entries) \
    struct {                               \
        __uint(type, BPF_MAP_TYPE_ARRAY);  \
        __uint(map_flags, BPF_F_MMAPABLE); \
        __uint(max_entries, entries);      \
        __type(key, __u32);                \
        __type(value, element);            \
    } name SEC(".maps")

/* The loader sizes them for the capacity. */
LIST_ARRAY(list_records, struct list_record, LIST_RECORDS(1));
LIST_ARRAY(list_drops, __u64, LIST_RECORDS(1));
LIST_ARRAY(list_index, __u64, LIST_WORDS(1));
LIST_ARRAY(list_banks, struct list_bank, EDITION_BANKS);
EDITION_MAPS(list);

enum {
    LIST_MAX_NESTING = 129 /* /0 to /128 */
};

/* The records among which a key falls. */
struct list_range {
    __u32 first;
    __u32 count;
    bool is_covered; /* as a leaf is */
};

static __always_inline union list_word list_word_at(__u32 position)
{
    const __u64 *word = bpf_map_lookup_elem(&list_index, &position);
    return (union list_word){word ? *word : 0};
}

static __always_inline const struct list_record *list_record_at(__u32 position)
{
    return bpf_map_lookup_elem(&list_records, &position);
}

/* Of a number with 16 bits. */
static __always_inline __u32 count_ones(__u32 bits)
{
    bits -= bits >> 1 & 0x5555;
    bits = (bits & 0x3333) + (bits >> 2 & 0x3333);
    bits = (bits + (bits >> 4)) & 0x0f0f;
    return (bits + (bits >> 8)) & 0x1f;
}

/*
 * Goes from a node to its child, and returns false if that is a node too. `range` starts as all 0,
 * which means that no record can hold the key. The bits that nodes skip are compared later.
 */
static __always_inline bool list_descend(union list_word *word, struct list_key key,
                                         struct list_range *range)
{
    if (!word->all)
        return true;
    const __u64 rest = list_key_from(key, word->node.skip);
    const __u32 width = word->node.width;

    *word = list_word_at(word->node.children + (rest >> (-width & 63)));
    const __u32 parts = word->leaf.parts;
    if (!parts)
        return !word->all;
    const __u32 part = 1U << (rest << (width & 63) >> (64 - LIST_PART_BITS));
    if (!(parts & part))
        return true;
    if (word->leaf.count || word->leaf.is_covered)
        *range = (struct list_range){word->leaf.first, word->leaf.count, word->leaf.is_covered};
    else
        *range = (struct list_range){word->leaf.first + count_ones(parts & (part - 1)), 1, false};
    return true;
}

/* The position of the last record that does not start after the key, or 0 if it cannot hold it. */
static __always_inline __u32 list_last_up_to(struct list_range range, struct list_key key)
{
    __u32 after = range.first;
    __u32 count = range.count;

#pragma nounroll
    for (int step = 0; step < LIST_COUNT_BITS && count; step++) {
        const __u32 half = count / 2;
        const struct list_record *middle = list_record_at(after + half);
        if (!middle)
            return 0;
        /* By fields, since clang would make byte loads of a copy. */
        if (list_key_is_before(key, (struct list_key){middle->key.high, middle->key.low})) {
            count = half;
        } else {
            after += half + 1;
            count -= half + 1;
        }
    }
    return after != range.first || range.is_covered ? after - 1 : 0;
}

/* Prefixes nest, so each one that holds the key is that last record or an ancestor of it. */
static __always_inline const struct list_record *list_find(__u32 root, struct list_key key)
{
    union list_word word = list_word_at(root);
    struct list_range range = {0};

#pragma nounroll
    for (int depth = 0; depth < LIST_MAX_DEPTH; depth++)
        if (list_descend(&word, key, &range))
            break;
    __u32 position = list_last_up_to(range, key);

#pragma nounroll
    for (int step = 0; step < LIST_MAX_NESTING && position; step++) {
        const struct list_record *record = list_record_at(position);
        if (!record)
            break;
        const __u64 expires_ms = record->expires_ms;
        if (list_record_holds(record, key) &&
            (!expires_ms || bpf_ktime_get_boot_ns() < expires_ms * LIST_NS_PER_MS))
            return record;
        position = record->parent;
    }
    return NULL;
}

/* As list_find for most keys, without a loop. False if it cannot tell. */
static __always_inline bool list_find_quickly(__u32 root, struct list_key key,
                                              const struct list_record **found)
{
    union list_word word = list_word_at(root);
    struct list_range range = {0};

    *found = NULL;
    bool is_at_leaf = list_descend(&word, key, &range);
    if (__builtin_expect(!is_at_leaf, false))
        is_at_leaf = list_descend(&word, key, &range);
    if (__builtin_expect(!is_at_leaf || range.is_covered || range.count > 1, false))
        return false;
    const struct list_record *record = range.count ? list_record_at(range.first) : NULL;
    if (!record || !list_record_holds(record, key))
        return true;
    *found = record;
    return !record->expires_ms;
}

static __always_inline void list_count(const struct list_record *record)
{
    const __u32 counter = record->counter;
    __u64 *drops = bpf_map_lookup_elem(&list_drops, &counter);
    if (drops)
        __sync_fetch_and_add(drops, 1);
}
