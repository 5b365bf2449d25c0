/* SPDX-License-Identifier: MIT */
#include "guard/lists/items.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

enum {
    /* The section, sixteen of the address, the length, and two of the list. */
    SORT_DIGITS = 20,
    DIGIT_VALUES = 256,
    FEW_ENOUGH_TO_INSERT = 24,
};

int items_reserve(struct items *items, size_t room)
{
    *items = (struct items){.at = reallocarray(NULL, room ? room : 1, sizeof(struct item))};
    return items->at ? 0 : -ENOMEM;
}

void items_free(struct items *items)
{
    free(items->at);
    *items = (struct items){0};
}

static inline uint8_t digit_of(const struct list_record *record, unsigned digit)
{
    if (digit == 0)
        return record->section;
    if (digit <= 16)
        return (uint8_t)(list_key_from(record->key, 8 * (digit - 1)) >> 56);
    return (uint8_t)(digit == 17 ? record->bits : record->name >> (digit == 18 ? 8 : 0));
}

static void sort_by_insertion(struct item *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const struct item item = items[i];
        size_t at = i;
        for (; at > 0 && compare_records(&item.record, &items[at - 1].record) < 0; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* A radix sort, so that the time is linear in the count. It recurses once for each digit. */
// NOLINTNEXTLINE(misc-no-recursion)
static void sort_from_digit(struct item *items, struct item *scratch, size_t count, unsigned digit)
{
    size_t next[DIGIT_VALUES + 1];

    if (count <= FEW_ENOUGH_TO_INSERT) {
        sort_by_insertion(items, count);
        return;
    }
    if (digit == SORT_DIGITS)
        return;
    memset(next, 0, sizeof(next));
    for (size_t i = 0; i < count; i++)
        next[digit_of(&items[i].record, digit) + 1]++;
    if (next[digit_of(&items[0].record, digit) + 1] == count) {
        sort_from_digit(items, scratch, count, digit + 1);
        return;
    }
    for (unsigned value = 1; value < DIGIT_VALUES; value++)
        next[value] += next[value - 1];
    for (size_t i = 0; i < count; i++)
        scratch[next[digit_of(&items[i].record, digit)]++] = items[i];
    memcpy(items, scratch, count * sizeof(*items));
    for (size_t value = 0, start = 0; value < DIGIT_VALUES; start = next[value++])
        if (next[value] - start > 1)
            sort_from_digit(items + start, scratch, next[value] - start, digit + 1);
}

int items_sort(struct items *items)
{
    struct items scratch;
    const int error = items_reserve(&scratch, items->count);

    if (!error)
        sort_from_digit(items->at, scratch.at, items->count, 0);
    items_free(&scratch);
    return error;
}

size_t items_seek(const struct items *items, const struct list_record *record)
{
    size_t low = 0;

    for (size_t high = items->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (compare_prefixes(&items->at[middle].record, record) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool record_from_prefix(struct list_record *record, enum list_kind kind,
                        const struct prefix *prefix)
{
    const bool is_v4 = ip_is_v4(&prefix->address);
    const unsigned skipped = is_v4 ? V4_PREFIX_BITS : 0;
    uint64_t halves[2];

    if (prefix->bits < skipped || prefix->bits > ADDRESS_BITS)
        return false;
    memcpy(halves, prefix->address.bytes, sizeof(halves));
    const struct list_key key = is_v4 ? (struct list_key){be64toh(halves[1]) << 32, 0}
                                      : (struct list_key){be64toh(halves[0]), be64toh(halves[1])};
    *record = (struct list_record){
        .key = key_cut(key, prefix->bits - skipped),
        .bits = prefix->bits - skipped,
        .section = (kind == LIST_ALLOW ? SECTION_ALLOW : 0) | (is_v4 ? 0 : SECTION_IPV6),
    };
    return true;
}

struct prefix record_prefix(const struct list_record *record)
{
    const uint64_t halves[2] = {htobe64(record->key.high), htobe64(record->key.low)};

    if (record->section & SECTION_IPV6)
        return (struct prefix){ip_from_v6(halves), record->bits};
    return (struct prefix){ip_from_v4(halves), (uint8_t)(V4_PREFIX_BITS + record->bits)};
}
