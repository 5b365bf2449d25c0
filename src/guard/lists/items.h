/* SPDX-License-Identifier: MIT */
/* Entries as an editor holds them: sorted by section, address, length and list. */
#pragma once

#include "guard/lists/lists.h"
#include "list_layout.h"

struct item {
    struct list_record record; /* `counter` is 0 while it is new */
    uint64_t drops;
};

struct items {
    struct item *at;
    size_t count;
};

/* Leaves it empty, with room for that many. */
int items_reserve(struct items *items, size_t room);
void items_free(struct items *items);
int items_sort(struct items *items);
/* The position of the first item that is not before the record's prefix. */
size_t items_seek(const struct items *items, const struct list_record *record);

/* With the host bits cleared. False if the length is not one of the family's. */
bool record_from_prefix(struct list_record *record, enum list_kind kind,
                        const struct prefix *prefix);
struct prefix record_prefix(const struct list_record *record);

static inline unsigned section_bits(unsigned section)
{
    return section & SECTION_IPV6 ? ADDRESS_BITS : ADDRESS_BITS - V4_PREFIX_BITS;
}

static inline enum list_kind record_kind(const struct list_record *record)
{
    return record->section & SECTION_ALLOW ? LIST_ALLOW : LIST_BLOCK;
}

static inline struct list_key key_cut(struct list_key key, unsigned bits)
{
    if (bits <= 64)
        return (struct list_key){bits ? key.high & ~0ULL << (64 - bits) : 0, 0};
    return (struct list_key){key.high, key.low & ~0ULL << (ADDRESS_BITS - bits)};
}

static inline int compare_prefixes(const struct list_record *a, const struct list_record *b)
{
    if (a->section != b->section)
        return a->section - b->section;
    if (a->key.high != b->key.high || a->key.low != b->key.low)
        return list_key_is_before(a->key, b->key) ? -1 : 1;
    return a->bits - b->bits;
}

static inline int compare_records(const struct list_record *a, const struct list_record *b)
{
    const int order = compare_prefixes(a, b);
    return order ? order : a->name - b->name;
}

/* Rounded up, and so that it is still a number of nanoseconds that fits 64 bits. */
static inline void record_set_expiry(struct list_record *record, uint64_t ns)
{
    record->expires_ms =
        min_u64(ns / LIST_NS_PER_MS + (ns % LIST_NS_PER_MS != 0), UINT64_MAX / LIST_NS_PER_MS);
}

static inline uint64_t record_end_ms(const struct list_record *record)
{
    return record->expires_ms ? record->expires_ms : UINT64_MAX;
}

static inline bool record_is_live(const struct list_record *record, uint64_t now_ns)
{
    return now_ns / LIST_NS_PER_MS < record_end_ms(record);
}

/* Whether `a` decides rather than `b`, which has the same prefix. */
static inline bool record_outranks(const struct list_record *a, const struct list_record *b,
                                   const struct list_bank *names)
{
    if (record_end_ms(a) != record_end_ms(b))
        return record_end_ms(a) > record_end_ms(b);
    return strcmp(names->names[a->name], names->names[b->name]) < 0;
}
