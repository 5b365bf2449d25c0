/* SPDX-License-Identifier: MIT */
/* Changes a copy of the lists. */
#include "guard/lists/copy.h"

#include <errno.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    ANY_NAME = -1,
    /* In `name`, until the items are closed up. */
    DELETED = LIST_NAMES,
};

/* The items of one list. */
struct selection {
    enum list_kind kind;
    int name;
};

bool list_name_is_valid(const char *name)
{
    const size_t length = strspn(name, LETTERS_AND_DIGITS "._-");
    return length > 0 && length < LIST_NAME_SIZE && !name[length] && !strchr("._-", name[0]);
}

int lists_find_name(const struct lists *lists, const char *name)
{
    for (int number = 0; number < LIST_NAMES; number++)
        if (strcmp(lists->names.names[number], name) == 0)
            return number;
    return -ENOENT;
}

static int enter_name(struct lists *lists, const char *name)
{
    if (!name || !list_name_is_valid(name))
        return -EINVAL;
    if (is_programs(name))
        return -EROFS;
    int number = lists_find_name(lists, name);
    if (number < 0)
        number = lists_find_name(lists, "");
    if (number < 0)
        return -EMLINK;
    memcpy(lists->names.names[number], name, strlen(name));
    return number;
}

static void forget_unused_names(struct lists *lists)
{
    bool is_used[LIST_NAMES] = {0};

    for (size_t i = 0; i < lists->items.count; i++)
        is_used[lists->items.at[i].record.name] = true;
    for (unsigned number = 0; number < LIST_NAMES; number++)
        if (!is_used[number])
            memset(lists->names.names[number], 0, LIST_NAME_BYTES);
}

static bool is_selected(const struct list_record *record, const struct selection *selection)
{
    return selection && record_kind(record) == selection->kind && record->name == selection->name;
}

/* They go in `replaced`, or if that is NULL in their own lists. */
static int take_in(struct lists *lists, const struct list_entry *entries, size_t count,
                   const struct selection *replaced, struct items *items)
{
    int name = replaced ? replaced->name : ANY_NAME;
    const int error = items_reserve(items, count);

    if (error)
        return error;
    for (const struct list_entry *entry = entries; items->count < count; entry++) {
        struct item *item = &items->at[items->count++];
        if (!replaced &&
            (name < 0 || !entry->list || strcmp(entry->list, lists->names.names[name]) != 0))
            name = enter_name(lists, entry->list);
        if (name < 0)
            return name;
        if (!record_from_prefix(&item->record, replaced ? replaced->kind : entry->kind,
                                &entry->prefix))
            return -EINVAL;
        record_set_expiry(&item->record, entry->expires_ns);
        item->record.name = (unsigned)name;
        item->drops = entry->drops;
    }
    return items_sort(items);
}

/* Moves past an item and its duplicates, and gives the last of them to expire. */
static struct item take_longest_lasting(const struct items *items, size_t *next)
{
    struct item best = items->at[(*next)++];

    for (; *next < items->count && !compare_records(&items->at[*next].record, &best.record);
         ++*next)
        if (record_end_ms(&items->at[*next].record) > record_end_ms(&best.record))
            best = items->at[*next];
    return best;
}

static void merge(const struct items *old, const struct items *new,
                  const struct selection *replaced, struct items *merged)
{
    const uint64_t now = lists_now();

    for (size_t i = 0, j = 0; i < old->count || j < new->count;) {
        int order = i < old->count ? -1 : 1;
        if (i < old->count && j < new->count)
            order = compare_records(&old->at[i].record, &new->at[j].record);

        struct item item = order < 0 ? old->at[i++] : take_longest_lasting(new, &j);
        if (order == 0) {
            item.record.counter = old->at[i].record.counter;
            item.drops = old->at[i++].drops;
        }
        if (record_is_live(&item.record, now) &&
            (order >= 0 || !is_selected(&item.record, replaced)))
            merged->at[merged->count++] = item;
    }
}

static int change(struct lists *lists, const struct list_entry *entries, size_t count,
                  const struct selection *replaced)
{
    struct items new;
    struct items merged;

    int error = take_in(lists, entries, count, replaced, &new);
    if (!error)
        error = items_reserve(&merged, lists->items.count + count);
    if (!error) {
        merge(&lists->items, &new, replaced, &merged);
        items_free(&lists->items);
        lists->items = merged;
    }
    items_free(&new);
    forget_unused_names(lists);
    return error;
}

int lists_add(struct lists *lists, const struct list_entry *entries, size_t count)
{
    return change(lists, entries, count, NULL);
}

int lists_replace(struct lists *lists, enum list_kind kind, const char *list,
                  const struct list_entry *entries, size_t count)
{
    if (count == 0 && kind == LIST_BLOCK && is_programs(list)) {
        while (lists->programs.count)
            lists->lifted.at[lists->lifted.count++] = lists->programs.at[--lists->programs.count];
        return 0;
    }
    const struct selection replaced = {kind, enter_name(lists, list)};
    if (count == 0 && replaced.name == -EMLINK)
        return 0;
    return replaced.name < 0 ? replaced.name : change(lists, entries, count, &replaced);
}

/* A prefix that is named twice is found twice. */
static bool mark_deleted(struct items *items, const struct list_record *wanted, int name)
{
    bool is_found = false;

    for (size_t i = items_seek(items, wanted); i < items->count; i++) {
        struct list_record *record = &items->at[i].record;
        if (compare_prefixes(record, wanted) != 0)
            break;
        if (name == ANY_NAME || record->name == name || record->name == DELETED) {
            record->name = DELETED;
            is_found = true;
        }
    }
    return is_found;
}

static void close_up(struct items *items, struct items *deleted)
{
    size_t kept = 0;

    for (size_t i = 0; i < items->count; i++)
        if (items->at[i].record.name != DELETED)
            items->at[kept++] = items->at[i];
        else if (deleted)
            deleted->at[deleted->count++] = items->at[i];
    items->count = kept;
}

int lists_delete(struct lists *lists, enum list_kind kind, const char *list,
                 const struct prefix *prefixes, size_t count, bool *found)
{
    int error = list && !list_name_is_valid(list) ? -EINVAL : 0;
    const int name = list ? lists_find_name(lists, list) : ANY_NAME;

    for (size_t i = 0; i < count && !error; i++) {
        struct list_record wanted;
        if (!record_from_prefix(&wanted, kind, &prefixes[i])) {
            error = -EINVAL;
            break;
        }
        const bool was_listed = name != -ENOENT && mark_deleted(&lists->items, &wanted, name);
        const bool was_banned =
            (!list || is_programs(list)) && mark_deleted(&lists->programs, &wanted, ANY_NAME);
        if (found)
            found[i] = was_listed || was_banned;
    }
    close_up(&lists->items, NULL);
    close_up(&lists->programs, &lists->lifted);
    forget_unused_names(lists);
    return error;
}
