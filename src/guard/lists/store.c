/* SPDX-License-Identifier: MIT */
#include "guard/lists/store.h"

#include "guard/lists/index.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

_Static_assert((int)LISTS_MAX_NAMES == (int)LIST_NAMES, "a place for each name");
_Static_assert((int)LIST_NAME_SIZE == (int)LIST_NAME_BYTES, "and room for it");
_Static_assert(LIST_RECORDS(LISTS_MAX_CAPACITY) < 1 << 24, "positions have 24 bits");
_Static_assert(LISTS_MAX_CAPACITY < 1 << LIST_COUNT_BITS, "a leaf can hold all records");
_Static_assert(sizeof(struct list_record) == 32 && sizeof(union list_word) == 8, "no padding");

enum {
    MAP_RECORDS,
    MAP_DROPS,
    MAP_INDEX,
    MAP_BANKS,
    MAP_COUNT
};

struct shape {
    const char *name;
    uint32_t entries;
    size_t value_size;
};

static struct shape shape_of(unsigned map, uint32_t capacity)
{
    const struct shape shapes[MAP_COUNT] = {
        [MAP_RECORDS] = {"list_records", LIST_RECORDS(capacity), sizeof(struct list_record)},
        [MAP_DROPS] = {"list_drops", LIST_RECORDS(capacity), sizeof(uint64_t)},
        [MAP_INDEX] = {"list_index", LIST_WORDS(capacity), sizeof(union list_word)},
        [MAP_BANKS] = {"list_banks", EDITION_BANKS, sizeof(struct list_bank)},
    };
    return shapes[map];
}

static size_t size_of(unsigned map, uint32_t capacity)
{
    const struct shape shape = shape_of(map, capacity);
    return shape.entries * shape.value_size;
}

void lists_plan(struct recipe *recipe, uint32_t capacity)
{
    recipe->stages |= STAGE_LISTS;
    for (unsigned map = 0; map < MAP_COUNT; map++) {
        const struct shape shape = shape_of(map, capacity);
        recipe_add_fresh(recipe, shape.name, shape.entries);
    }
    /* The running program's bank and lock stay with its maps. */
    recipe_add_fresh(recipe, "list_edition", 1);
    recipe_add_fresh(recipe, "list_lock", 1);
}

/* All 0 if there is no such map. */
static struct bpf_map_info info_of(int map)
{
    struct bpf_map_info info;
    uint32_t size = sizeof(info);

    memset(&info, 0, sizeof(info));
    if (map >= 0)
        bpf_obj_get_info_by_fd(map, &info, &size);
    return info;
}

uint32_t lists_capacity(const struct parts *parts)
{
    return info_of(parts_map(parts, shape_of(MAP_RECORDS, 0).name)).max_entries / EDITION_BANKS;
}

static void *map_in(const struct parts *parts, unsigned map, uint32_t capacity, int *error)
{
    const struct shape shape = shape_of(map, capacity);
    const int descriptor = parts_map(parts, shape.name);
    const struct bpf_map_info info = info_of(descriptor);

    if (info.max_entries != shape.entries || info.value_size != shape.value_size ||
        capacity > LISTS_MAX_CAPACITY) {
        *error = -EPROTO;
        return NULL;
    }
    void *mapped =
        mmap(NULL, size_of(map, capacity), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapped != MAP_FAILED)
        return mapped;
    *error = -errno;
    return NULL;
}

int store_open(struct store *store, const struct parts *parts)
{
    *store = (struct store){.capacity = lists_capacity(parts)};
    if (!store->capacity)
        return 0;
    int error = edition_open(&store->edition, parts, "list");
    store->records = map_in(parts, MAP_RECORDS, store->capacity, &error);
    store->drops = map_in(parts, MAP_DROPS, store->capacity, &error);
    store->index = map_in(parts, MAP_INDEX, store->capacity, &error);
    store->banks = map_in(parts, MAP_BANKS, store->capacity, &error);
    return error;
}

void store_close(struct store *store)
{
    void *mapped[MAP_COUNT] = {store->records, (void *)store->drops, store->index, store->banks};

    if (!store->capacity)
        return;
    edition_close(&store->edition);
    for (unsigned map = 0; map < MAP_COUNT; map++)
        if (mapped[map])
            munmap(mapped[map], size_of(map, store->capacity));
    *store = (struct store){0};
}

uint64_t store_kernel_bytes(const struct store *store)
{
    uint64_t bytes = 0;

    for (unsigned map = 0; map < MAP_COUNT && store->capacity; map++)
        bytes += size_of(map, store->capacity);
    return bytes;
}

static uint32_t first_record_of(const struct store *store, unsigned bank)
{
    return 1 + bank * store->capacity;
}

/* What is checked must be a copy, which the compiler may not read from the map again. */
static void copy_out(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
    atomic_signal_fence(memory_order_seq_cst);
}

static uint32_t count_of(const struct store *store, unsigned bank)
{
    uint32_t count;
    copy_out(&count, &store->banks[bank].count, sizeof(count));
    return count;
}

static bool is_sound(const struct store *store, const struct list_record *record)
{
    if (record->section >= LIST_SECTIONS || record->bits > section_bits(record->section) ||
        record->name >= LIST_NAMES || !record->counter ||
        record->counter >= LIST_RECORDS(store->capacity))
        return false;
    return !list_key_is_before(key_cut(record->key, record->bits), record->key);
}

static bool read_name(const struct list_bank *bank, unsigned number, struct list_bank *names)
{
    char *name = names->names[number];

    if (name[0])
        return true;
    copy_out(name, bank->names[number], LIST_NAME_BYTES);
    return !name[LIST_NAME_BYTES - 1] && list_name_is_valid(name) &&
           strcmp(name, LIST_PROGRAMS) != 0;
}

/* Only records with the same prefix may be out of order, and none may be there twice. */
static bool sort_in_last(struct items *items)
{
    for (struct item *item = &items->at[items->count - 1]; item > items->at; item--) {
        const int order = compare_records(&item[-1].record, &item->record);
        if (order < 0)
            break;
        if (order == 0 || compare_prefixes(&item[-1].record, &item->record) != 0)
            return false;
        const struct item later = item[-1];
        item[-1] = *item;
        *item = later;
    }
    return true;
}

int store_read(const struct store *store, struct items *items, struct list_bank *names)
{
    const unsigned bank = edition_bank(&store->edition);
    const struct list_record *records = store->records + first_record_of(store, bank);
    const uint32_t count = count_of(store, bank);
    const uint64_t now = lists_now();

    if (count > store->capacity)
        return -EUCLEAN;
    const int error = items_reserve(items, count);
    if (error)
        return error;
    for (uint32_t i = 0; i < count; i++) {
        struct item *item = &items->at[items->count];
        copy_out(&item->record, &records[i], sizeof(item->record));
        if (!is_sound(store, &item->record))
            return -EUCLEAN;
        if (!record_is_live(&item->record, now))
            continue;
        item->drops =
            atomic_load_explicit(&store->drops[item->record.counter], memory_order_relaxed);
        items->count++;
        if (!read_name(&store->banks[bank], item->record.name, names) || !sort_in_last(items))
            return -EUCLEAN;
    }
    return 0;
}

/* Those of the bank in force are left alone, since XDP counts there, and may go back to it. */
static int assign_counters(const struct store *store, unsigned in_force, struct items *items)
{
    const struct list_record *records = store->records + first_record_of(store, in_force);
    const uint32_t count = min_u32(count_of(store, in_force), store->capacity);
    const uint32_t counters = LIST_RECORDS(store->capacity);
    bool *is_taken = calloc(counters, sizeof(*is_taken));
    uint32_t next = 1;

    if (!is_taken)
        return -ENOMEM;
    for (uint32_t i = 0; i < count; i++) {
        struct list_record record;
        copy_out(&record, &records[i], sizeof(record));
        if (record.counter < counters)
            is_taken[record.counter] = true;
    }
    /* Each bank takes half of them at most, so the search stays within bounds. */
    for (struct item *item = items->at; item < items->at + items->count; item++) {
        if (item->record.counter)
            continue;
        while (is_taken[next])
            next++;
        atomic_store_explicit(&store->drops[next], item->drops, memory_order_relaxed);
        item->record.counter = next++;
    }
    free(is_taken);
    return 0;
}

static int write_bank(struct store *store, unsigned bank, struct items *items,
                      const struct list_bank *names)
{
    const uint32_t words = LIST_BANK_WORDS(store->capacity);
    struct list_index index = {
        .first_record = first_record_of(store, bank),
        .first_word = LIST_ROOTS + bank * words,
        .word_room = words,
        .words = malloc(words * sizeof(*index.words)),
    };

    if (!index.words)
        return -ENOMEM;
    list_index_build(&index, items, names);
    for (size_t i = 0; i < items->count; i++)
        store->records[index.first_record + i] = items->at[i].record;
    memcpy(store->index + index.first_word, index.words, index.word_count * sizeof(*index.words));
    memcpy(store->index + (size_t)bank * LIST_SECTIONS, index.roots, sizeof(index.roots));
    store->banks[bank] = *names;
    store->banks[bank].count = (uint32_t)items->count;
    free(index.words);
    return 0;
}

int store_write(struct store *store, struct items *items, const struct list_bank *names,
                uint64_t trial_ns)
{
    if (items->count > store->capacity)
        return -ENOSPC;
    const int bank = edition_begin(&store->edition);
    if (bank < 0)
        return bank;
    int error = assign_counters(store, !bank, items);
    if (!error)
        error = write_bank(store, (unsigned)bank, items, names);
    if (!error)
        edition_commit(&store->edition, trial_ns);
    return error;
}
