/* SPDX-License-Identifier: MIT */
/* Reads a copy of the lists. */
#include "guard/lists/copy.h"

static struct list_entry entry_of(const struct item *item, const char *list)
{
    return (struct list_entry){
        .prefix = record_prefix(&item->record),
        .kind = record_kind(&item->record),
        .list = list,
        .expires_ns = (uint64_t)item->record.expires_ms * LIST_NS_PER_MS,
        .drops = item->drops,
    };
}

static const char *name_of(const struct lists *lists, const struct item *item)
{
    return lists->names.names[item->record.name];
}

static size_t start_of(const struct lists *lists, enum list_kind kind)
{
    return items_seek(&lists->items, &(struct list_record){.section = kind * SECTION_ALLOW});
}

bool lists_next(const struct lists *lists, enum list_kind kind, const char *list, size_t *cursor,
                struct list_entry *entry)
{
    while (*cursor < lists->items.count) {
        const struct item *item = &lists->items.at[(*cursor)++];
        if (record_kind(&item->record) == kind &&
            (!list || strcmp(list, name_of(lists, item)) == 0)) {
            *entry = entry_of(item, name_of(lists, item));
            return true;
        }
    }
    const size_t program = *cursor - lists->items.count;
    if (kind != LIST_BLOCK || (list && !is_programs(list)) || program >= lists->programs.count)
        return false;
    *entry = entry_of(&lists->programs.at[program], LIST_PROGRAMS);
    ++*cursor;
    return true;
}

size_t lists_count(const struct lists *lists, enum list_kind kind, const char *list)
{
    const size_t first = start_of(lists, kind);
    const size_t end = start_of(lists, kind + 1);
    size_t count = kind == LIST_BLOCK && (!list || is_programs(list)) ? lists->programs.count : 0;

    if (!list)
        return count + end - first;
    const int name = lists_find_name(lists, list);
    for (size_t i = first; i < end; i++)
        count += lists->items.at[i].record.name == name;
    return count;
}

struct list_usage lists_usage(const struct lists *lists)
{
    const size_t blocks = start_of(lists, LIST_ALLOW);

    return (struct list_usage){
        .capacity = lists->store.capacity,
        .entries = {(uint32_t)blocks, (uint32_t)(lists->items.count - blocks)},
        .program_entries = (uint32_t)lists->programs.count,
        .kernel_bytes = store_kernel_bytes(&lists->store),
    };
}

static const struct item *find_decider(const struct lists *lists, const struct items *items,
                                       enum list_kind kind, const struct ip_address *address)
{
    const uint64_t now = lists_now();
    const struct item *best = NULL;
    struct list_record wanted;

    record_from_prefix(&wanted, kind, &(struct prefix){*address, ADDRESS_BITS});
    for (int bits = wanted.bits; bits >= 0 && !best; bits--) {
        wanted.bits = (unsigned)bits;
        wanted.key = key_cut(wanted.key, wanted.bits);
        for (size_t i = items_seek(items, &wanted); i < items->count; i++) {
            const struct item *item = &items->at[i];
            if (compare_prefixes(&item->record, &wanted) != 0)
                break;
            if (record_is_live(&item->record, now) &&
                (!best || record_outranks(&item->record, &best->record, &lists->names)))
                best = item;
        }
    }
    return best;
}

struct list_decision lists_check(const struct lists *lists, const struct ip_address *address)
{
    const struct item *allow = find_decider(lists, &lists->items, LIST_ALLOW, address);
    const struct item *block = find_decider(lists, &lists->items, LIST_BLOCK, address);
    const struct item *ban = find_decider(lists, &lists->programs, LIST_BLOCK, address);
    struct list_decision decision = {
        .is_blocked = (block || ban) && !allow,
        .has_block = block || ban,
        .has_allow = allow != NULL,
    };

    if (block)
        decision.block = entry_of(block, name_of(lists, block));
    else if (ban)
        decision.block = entry_of(ban, LIST_PROGRAMS);
    if (allow)
        decision.allow = entry_of(allow, name_of(lists, allow));
    return decision;
}
