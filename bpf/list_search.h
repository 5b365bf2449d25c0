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

static __always_inline union list_word list_word_at(__u32 position)
{
    const __u64 *word = bpf_map_lookup_elem(&list_index, &position);
    return (union list_word){word ? *word : 0};
}

static __always_inline const struct list_record *list_record_at(__u32 position)
{
    return bpf_map_lookup_elem(&list_records, &position);
}

/* All 0 if no record can hold the key. The bits that nodes skip are compared with the record's. */
static __always_inline union list_word list_leaf_for(__u32 root, struct list_key key)
{
    union list_word word = list_word_at(root);

#pragma nounroll
    for (int depth = 0; depth < LIST_MAX_DEPTH && word.all; depth++) {
        const __u64 rest = list_key_from(key, word.node.skip);
        const __u32 width = word.node.width;

        word = list_word_at(word.node.children + (rest >> (-width & 63)));
        if (word.leaf.parts) {
            const __u32 part = rest << (width & 63) >> (64 - LIST_PART_BITS);
            return (union list_word){word.all >> part & 1 ? word.all : 0};
        }
    }
    return (union list_word){0};
}

/* The position of the last record that does not start after the key, or 0 if it cannot matter. */
static __always_inline __u32 list_last_up_to(union list_word word, struct list_key key)
{
    __u32 after = word.leaf.first;
    __u32 count = word.leaf.count;

#pragma nounroll
    for (int step = 0; step < LIST_COUNT_BITS && count; step++) {
        const __u32 half = count / 2;
        const struct list_record *middle = list_record_at(after + half);
        if (!middle)
            return 0;
        if (list_key_is_before(key, middle->key)) {
            count = half;
        } else {
            after += half + 1;
            count -= half + 1;
        }
    }
    return after != word.leaf.first || word.leaf.is_covered ? after - 1 : 0;
}

/* Prefixes nest, so each one that holds the key is that record or an ancestor of it. */
static __always_inline const struct list_record *list_find(__u32 root, struct list_key key)
{
    const union list_word leaf = list_leaf_for(root, key);
    if (!leaf.all)
        return NULL;
    __u32 position = list_last_up_to(leaf, key);

#pragma nounroll
    for (int step = 0; step < LIST_MAX_NESTING && position; step++) {
        const struct list_record *record = list_record_at(position);
        if (!record)
            break;
        if (list_record_holds(record, key) &&
            (!record->expires_ms ||
             bpf_ktime_get_boot_ns() < (__u64)record->expires_ms * LIST_NS_PER_MS))
            return record;
        position = record->parent;
    }
    return NULL;
}

static __always_inline void list_count(const struct list_record *record)
{
    const __u32 counter = record->counter;
    __u64 *drops = bpf_map_lookup_elem(&list_drops, &counter);
    if (drops)
        __sync_fetch_and_add(drops, 1);
}
