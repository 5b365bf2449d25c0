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
LIST_ARRAY(list_clock, __u64, 1); /* a jiffy's low half, and above it the second that it fell in */
EDITION_MAPS(list);

enum {
    LIST_MAX_NESTING = 129, /* /0 to /128 */
    LIST_MS_PER_SECOND = 1000,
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
    return (union list_word){__builtin_expect(word != NULL, true) ? *word : 0};
}

static __always_inline const struct list_record *list_record_at(__u32 position)
{
    return bpf_map_lookup_elem(&list_records, &position);
}

/* Of a number with 15 bits: gives each a nibble of its own, and adds those up in the top one. */
static __always_inline __u32 count_ones(__u64 bits)
{
    return (bits * 0x200040008001 & 0x111111111111111) * 0x1111111111111111 >> 60;
}

/*
 * Goes from a node to its child. Gives the bit of the key's part, for if that is a leaf. The bits
 * that nodes skip are compared later.
 */
static __always_inline __u32 list_descend(union list_word *word, struct list_key key)
{
    const __u64 rest = list_key_from(key, word->node.skip);
    const __u32 width = word->node.width;

    *word = list_word_at(word->node.children + (rest >> (-width & 63)));
    return 1U << (rest << (width & 63) >> (64 - LIST_PART_BITS));
}

static __always_inline bool list_is_node(union list_word word)
{
    return !word.leaf.parts && word.all;
}

/* All 0 if no record can hold a key in that part. */
static __always_inline struct list_range list_range_of(union list_word word, __u32 part)
{
    if (!(word.leaf.parts & part))
        return (struct list_range){0};
    if (word.leaf.count || word.leaf.is_covered)
        return (struct list_range){word.leaf.first, word.leaf.count, word.leaf.is_covered};
    return (struct list_range){word.leaf.first + count_ones(word.leaf.parts & (part - 1)), 1,
                               false};
}

/* The clock costs more than a search. So it is read once a jiffy, and around the expiry itself. */
static __always_inline bool list_has_expired(__u64 expires_ms)
{
    const __u32 only = 0;
    volatile __u64 *clock = bpf_map_lookup_elem(&list_clock, &only);
    const __u32 jiffy = bpf_jiffies64();

    if (!clock)
        return false;
    const __u64 reading = *clock;
    const __u64 read_at_ms = (reading >> 32) * LIST_MS_PER_SECOND;
    const bool is_recent = (__u32)reading == jiffy;
    if (__builtin_expect(is_recent && expires_ms > read_at_ms + 2 * LIST_MS_PER_SECOND, true))
        return false;
    if (is_recent && expires_ms <= read_at_ms)
        return true;

    const __u64 now_ms = bpf_ktime_get_boot_ns() / LIST_NS_PER_MS;
    if (!is_recent)
        *clock = now_ms / LIST_MS_PER_SECOND << 32 | jiffy;
    return now_ms >= expires_ms;
}

static __always_inline bool list_is_live(const struct list_record *record)
{
    const __u64 expires_ms = record->expires_ms;
    return __builtin_expect(!expires_ms, true) || !list_has_expired(expires_ms);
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
    __u32 part = 0;

#pragma nounroll
    for (int depth = 0; depth < LIST_MAX_DEPTH && list_is_node(word); depth++)
        part = list_descend(&word, key);
    __u32 position = list_last_up_to(list_range_of(word, part), key);

#pragma nounroll
    for (int step = 0; step < LIST_MAX_NESTING && position; step++) {
        const struct list_record *record = list_record_at(position);
        if (!record)
            break;
        if (list_record_holds(record, key) && list_is_live(record))
            return record;
        position = record->parent;
    }
    return NULL;
}

/* As list_find where only one record is in question, without a loop. False if it cannot tell. */
static __always_inline bool list_find_quickly(__u32 root, struct list_key key,
                                              const struct list_record **found)
{
    union list_word word = list_word_at(root);

    *found = NULL;
    if (!word.all)
        return true;
    __u32 part = list_descend(&word, key);
    if (__builtin_expect(list_is_node(word), false))
        part = list_descend(&word, key);
    if (!(word.leaf.parts & part))
        return !list_is_node(word);

    const struct list_range range = list_range_of(word, part);
    if (__builtin_expect(range.count + range.is_covered > 1, false))
        return false;
    const struct list_record *record = list_record_at(range.first - range.is_covered);
    if (__builtin_expect(!record || !list_record_holds(record, key), false))
        return !range.is_covered;
    *found = record;
    return list_is_live(record);
}

static __always_inline void list_count(const struct list_record *record)
{
    const __u32 counter = record->counter;
    __u64 *drops = bpf_map_lookup_elem(&list_drops, &counter);
    if (drops)
        __sync_fetch_and_add(drops, 1);
}
