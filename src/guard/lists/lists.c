/* SPDX-License-Identifier: MIT */
/* Takes a copy of the lists from the kernel, and puts it back. */
#include "guard/lists/copy.h"

#include "xdp/boot_clock.h"
#include "xdp/occupant.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t lists_now(void)
{
    return boot_clock_now();
}

static int copy_bans(struct lists *lists, const struct banned_source *sources, size_t count)
{
    int error = items_reserve(&lists->programs, count);
    if (!error)
        error = items_reserve(&lists->lifted, count);
    if (error)
        return error;
    for (size_t i = 0; i < count; i++) {
        struct item *item = &lists->programs.at[lists->programs.count++];
        record_from_prefix(&item->record, LIST_BLOCK,
                           &(struct prefix){sources[i].address, ADDRESS_BITS});
        record_set_expiry(&item->record, sources[i].ban.expires_ns);
        item->drops = sources[i].ban.drops;
    }
    return items_sort(&lists->programs);
}

static int read_programs(struct lists *lists, const struct parts *parts)
{
    const int error = bans_open(&lists->bans, parts);
    if (error) /* The lists' owner is not given these maps. */
        return error == -ENOENT ? 0 : error;

    struct banned_source *sources = malloc(MAX_BANS * sizeof(*sources));
    int result = sources ? bans_read(&lists->bans, sources) : -ENOMEM;
    if (result >= 0)
        result = copy_bans(lists, sources, (size_t)result);
    free(sources);
    return result;
}

static int open_locked(const struct parts *parts, struct lists **opened)
{
    struct lists *lists = *opened = calloc(1, sizeof(*lists));
    if (!lists)
        return -ENOMEM;
    int error = store_open(&lists->store, parts);
    if (!error && lists->store.capacity)
        error = edition_lock(&lists->store.edition);
    return error ? error : read_programs(lists, parts);
}

static int read_entries(struct lists *lists)
{
    return lists->store.capacity ? store_read(&lists->store, &lists->items, &lists->names) : 0;
}

int lists_read(const struct parts *parts, struct lists **lists)
{
    int error = open_locked(parts, lists);
    if (error)
        return error;
    error = read_entries(*lists);
    if ((*lists)->store.capacity)
        edition_unlock(&(*lists)->store.edition);
    return error;
}

/* Whoever retires the maps holds their lock until the swap, so this is asked under it. */
static int check_attached(const struct parts *parts, int ifindex)
{
    struct occupant occupant = {0};
    const int error = occupant_find(ifindex, &occupant);

    if (error && error != -EBUSY)
        return error;
    return error && occupant.id == parts->program_id ? 0 : -ESTALE;
}

int lists_edit_afresh(const struct parts *parts, int ifindex, struct lists **lists)
{
    int error = open_locked(parts, lists);
    if (!error && ifindex)
        error = check_attached(parts, ifindex);
    if (!error && (*lists)->store.capacity && edition_trial_left_ns(&(*lists)->store.edition))
        error = -EBUSY;
    return error;
}

int lists_edit(const struct parts *parts, int ifindex, struct lists **lists)
{
    const int error = lists_edit_afresh(parts, ifindex, lists);
    return error ? error : read_entries(*lists);
}

void lists_close(struct lists *lists)
{
    if (!lists)
        return;
    store_close(&lists->store);
    store_close(&lists->successor);
    bans_close(&lists->bans);
    items_free(&lists->items);
    items_free(&lists->programs);
    items_free(&lists->lifted);
    items_free(&lists->carried);
    free(lists);
}

int lists_commit(struct lists *lists, uint64_t trial_ns)
{
    int error = lists->items.count ? -ENOSPC : 0;

    if (lists->store.capacity)
        error = store_write(&lists->store, &lists->items, &lists->names, trial_ns);
    for (size_t i = 0; i < lists->lifted.count && !error; i++) {
        const struct prefix source = record_prefix(&lists->lifted.at[i].record);
        error = bans_remove(&lists->bans, &source.address);
        if (error == -ENOENT)
            error = 0;
    }
    return error;
}

int lists_carry(struct lists *lists, const struct parts *loaded)
{
    int error = store_open(&lists->successor, loaded);
    if (!error && !lists->successor.capacity)
        error = -EINVAL;
    if (!error)
        error = edition_lock(&lists->successor.edition);
    if (!error)
        error = items_reserve(&lists->carried, lists->items.count);
    if (error)
        return error;
    for (size_t i = 0; i < lists->items.count; i++) {
        lists->carried.at[i] = lists->items.at[i];
        lists->carried.at[i].record.counter = 0;
    }
    lists->carried.count = lists->items.count;
    return store_write(&lists->successor, &lists->carried, &lists->names, 0);
}

void lists_carry_late_drops(struct lists *lists)
{
    const struct items *carried = &lists->carried;

    edition_await_frames();
    for (size_t i = 0; i < lists->items.count; i++) {
        const struct item *old = &lists->items.at[i];
        const uint64_t now = old->record.counter ? lists->store.drops[old->record.counter] : 0;
        if (now <= old->drops)
            continue;
        size_t at = items_seek(carried, &old->record);
        while (at < carried->count && carried->at[at].record.name != old->record.name)
            at++;
        if (at < carried->count)
            lists->successor.drops[carried->at[at].record.counter] += now - old->drops;
    }
}

static const char *explain_plainly(int error)
{
    switch (error) {
    case -EUCLEAN:
        return "the lists in the kernel have been overwritten with something else; replace them "
               "with 'pillion restore'";
    case -EPROTO:
        return "the lists' maps are not laid out as this build's; use the build that attached them";
    case -EPERM:
        return "Linux refuses to let the lists' maps be written; if their owner has frozen them, "
               "run 'pillion detach' and attach again";
    case -ESTALE:
        return "the XDP program was replaced meanwhile; run the command again";
    case -EINVAL:
        return "a prefix or a list's name is not valid; a name has 1 to 31 letters, digits and "
               "\"._-\", and starts with a letter or a digit";
    case -EROFS:
        return "the list '" LIST_PROGRAMS "' is kept for pillion_block; choose another name";
    default:
        return edition_explain(error);
    }
}

const char *lists_explain(const struct lists *lists, int error, char message[LISTS_MESSAGE_SIZE])
{
    if (error == -ENOSPC && lists)
        snprintf(message, LISTS_MESSAGE_SIZE,
                 "the lists would have %zu entries, but the capacity is %u; delete some, or raise "
                 "it with 'pillion attach --capacity N'",
                 lists->items.count,
                 lists->successor.capacity ? lists->successor.capacity : lists->store.capacity);
    else if (error == -EMLINK)
        snprintf(message, LISTS_MESSAGE_SIZE,
                 "there can be only %d named lists; empty one, or put several feeds in one",
                 LISTS_MAX_NAMES);
    else
        snprintf(message, LISTS_MESSAGE_SIZE, "%s", explain_plainly(error));
    return message;
}
