/* SPDX-License-Identifier: MIT */
/* `add` and `load`. */
#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "pillion/block/own_network.h"
#include "pillion/block/prefix_text.h"

/* One list's prefixes, in the order of prefix_compare. */
struct contents {
    struct prefix *prefixes;
    size_t count;
};

static struct contents contents_of(const struct editor *editor)
{
    const struct request *request = editor->request;
    const size_t count = lists_count(editor->lists, request->kind, request->list);
    struct contents contents = {allocate(count, sizeof(struct prefix)), 0};
    struct list_entry entry;

    for (size_t cursor = 0; contents.count < count && lists_next(editor->lists, request->kind,
                                                                 request->list, &cursor, &entry);)
        contents.prefixes[contents.count++] = entry.prefix;
    return contents;
}

static int compare_prefixes(const void *one, const void *other)
{
    return prefix_compare(one, other);
}

static const struct prefix *find_in(const struct contents *contents, const struct prefix *prefix)
{
    return bsearch(prefix, contents->prefixes, contents->count, sizeof(*prefix), compare_prefixes);
}

static size_t count_common(const struct contents *one, const struct contents *other)
{
    size_t common = 0;

    for (size_t i = 0, j = 0; i < one->count && j < other->count;) {
        const int order = prefix_compare(&one->prefixes[i], &other->prefixes[j]);
        common += order == 0;
        i += order <= 0;
        j += order >= 0;
    }
    return common;
}

static bool apply(struct editor *editor)
{
    const struct request *request = editor->request;
    const struct feed *feed = &request->feed;
    struct list_entry *entries = allocate(feed->count, sizeof(*entries));
    const uint64_t now = lists_now();

    own_network_check(editor);
    for (size_t i = 0; i < feed->count; i++) {
        const int64_t own = feed->entries[i].seconds * SECOND;
        const int64_t lifetime =
            earlier(own ? own : NEVER, request->lifetime_ns ? request->lifetime_ns : NEVER);
        entries[i] = (struct list_entry){feed->entries[i].prefix, request->kind, request->list,
                                         .expires_ns = lifetime == NEVER ? 0 : now + lifetime};
    }
    const int error = request->file ? lists_replace(editor->lists, request->kind, request->list,
                                                    entries, feed->count)
                                    : lists_add(editor->lists, entries, feed->count);
    free(entries);
    return editor_ok(editor, error);
}

/* The entry of the feed with which the list has more than `room` distinct ones. */
static const struct feed_entry *first_too_many(const struct feed *feed, const struct contents *list,
                                               size_t room)
{
    bool *is_seen = allocate(list->count, sizeof(*is_seen));
    size_t i = 0;

    for (size_t distinct = 0; i + 1 < feed->count; i++) {
        const struct prefix *place = find_in(list, &feed->entries[i].prefix);
        if (!place || is_seen[place - list->prefixes])
            continue;
        is_seen[place - list->prefixes] = true;
        if (++distinct > room)
            break;
    }
    free(is_seen);
    return &feed->entries[i];
}

/* `list` is what a load has made, or NULL. */
static bool fits(const struct editor *editor, const struct contents *list)
{
    const struct request *request = editor->request;
    const struct list_usage usage = lists_usage(editor->lists);
    const size_t total = (size_t)usage.entries[LIST_BLOCK] + usage.entries[LIST_ALLOW];

    if (total <= usage.capacity)
        return true;
    const struct feed_entry *entry =
        list ? first_too_many(&request->feed, list, usage.capacity - (total - list->count))
             : &request->feed.entries[request->feed.count - 1];
    log_line("%s does not fit: the lists would hold %zu entries, and their capacity is %u; raise "
             "it with 'pillion attach --dev %s --capacity N', up to %d",
             editor_describe(editor, entry), total, usage.capacity, request->device,
             LISTS_MAX_CAPACITY);
    return false;
}

bool request_add(const struct request *request)
{
    struct editor editor;
    const bool is_done = editor_open(&editor, request, STAGE_LISTS) && apply(&editor) &&
                         fits(&editor, NULL) && editor_commit(&editor);
    editor_close(&editor);
    return is_done;
}

static bool replace(struct editor *editor, const struct contents *old)
{
    const struct request *request = editor->request;
    const struct feed *feed = &request->feed;

    if (!feed->count && old->count && !request->caution.force) {
        log_line("%s has no entries, and would empty list '%s', which has %zu; check the feed, or "
                 "give --force",
                 request->file, request->list, old->count);
        return false;
    }
    if (!apply(editor))
        return false;
    struct contents new = contents_of(editor);
    const size_t stayed = count_common(old, &new);
    const bool is_done = fits(editor, &new) && editor_commit(editor);
    if (is_done)
        printf("%slist '%s' has %zu %s: %zu added, %zu removed; lines: %zu taken, %zu skipped, %zu "
               "rejected\n",
               kind_word(request->kind), request->list, new.count,
               new.count == 1 ? "entry" : "entries", new.count - stayed, old->count - stayed,
               feed->taken, feed->skipped, feed->rejected);
    free(new.prefixes);
    return is_done;
}

bool request_load(const struct request *request)
{
    struct editor editor;
    bool is_done = editor_open(&editor, request, STAGE_LISTS);

    if (is_done) {
        struct contents old = contents_of(&editor);
        is_done = replace(&editor, &old);
        free(old.prefixes);
    }
    editor_close(&editor);
    return is_done;
}
