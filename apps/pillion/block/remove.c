/* SPDX-License-Identifier: MIT */
/* `del` and `flush`. */
#include <stdlib.h>

#include "common/log.h"
#include "pillion/block/editor.h"
#include "pillion/block/prefix_text.h"

enum {
    /* Each takes a pass over all entries. */
    MAX_REMARKS = 10
};

/* The narrowest entry of any list that covers all of the prefix. */
static bool find_cover(const struct editor *editor, const struct prefix *prefix,
                       struct list_entry *cover)
{
    struct list_entry entry;
    bool is_found = false;

    for (size_t cursor = 0;
         lists_next(editor->lists, editor->request->kind, NULL, &cursor, &entry);) {
        if (prefix_covers(&entry.prefix, prefix) &&
            (!is_found || entry.prefix.bits > cover->prefix.bits)) {
            *cover = entry;
            is_found = true;
        }
    }
    return is_found;
}

static void explain_absence(const struct editor *editor, const struct prefix *prefix)
{
    const struct request *request = editor->request;
    const char *kind = kind_word(request->kind);
    char text[PREFIX_TEXT_SIZE], wider[PREFIX_TEXT_SIZE];
    struct list_entry cover;

    prefix_format(prefix, text);
    if (!find_cover(editor, prefix, &cover))
        log_line("%s is in no %slist; 'pillion %s list' shows what is", text, kind, kind);
    else if (cover.prefix.bits == prefix->bits)
        log_line("%s is not in list '%s', but in '%s'; name that list, or leave out --list", text,
                 request->list, cover.list);
    else
        log_line("%s is no entry of its own, but part of %s in list '%s'; delete that%s", text,
                 prefix_format(&cover.prefix, wider), cover.list,
                 request->kind == LIST_BLOCK ? ", or make an exception with 'pillion allow add'"
                                             : ", and add what is to stay");
}

static void remark_on_cover(const struct editor *editor, const struct prefix *prefix)
{
    char text[PREFIX_TEXT_SIZE], wider[PREFIX_TEXT_SIZE];
    struct list_entry cover;

    if (find_cover(editor, prefix, &cover))
        log_line("note: %s is still covered by %s in list '%s'", prefix_format(prefix, text),
                 prefix_format(&cover.prefix, wider), cover.list);
}

static bool delete_all(struct editor *editor, const struct prefix *prefixes, bool *found)
{
    const struct request *request = editor->request;
    const size_t count = request->feed.count;
    size_t missing = 0;

    if (!editor_ok(editor, lists_delete(editor->lists, request->kind, request->list, prefixes,
                                        count, found)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!found[i] && missing++ < MAX_REMARKS)
            explain_absence(editor, &prefixes[i]);
    if (missing && count > 1)
        log_line("nothing was deleted, since %zu of the %zu could not be", missing, count);
    if (missing || !editor_commit(editor))
        return false;
    for (size_t i = 0; i < count && i < MAX_REMARKS; i++)
        remark_on_cover(editor, &prefixes[i]);
    return true;
}

bool request_delete(const struct request *request)
{
    const size_t count = request->feed.count;
    struct prefix *prefixes = allocate(count, sizeof(*prefixes));
    bool *found = allocate(count, sizeof(*found));
    struct editor editor;

    for (size_t i = 0; i < count; i++)
        prefixes[i] = request->feed.entries[i].prefix;
    const bool is_done = editor_open(&editor, request, 0) && delete_all(&editor, prefixes, found);
    editor_close(&editor);
    free(found);
    free(prefixes);
    return is_done;
}

static bool flush(struct editor *editor)
{
    const struct request *request = editor->request;
    const char *kind = kind_word(request->kind);
    const size_t most = lists_count(editor->lists, request->kind, request->list);
    struct list_entry entry;
    size_t count = 0;

    if (!most) {
        log_line("there is no %slist '%s'; 'pillion %s lists' shows those that there are", kind,
                 request->list, kind);
        return false;
    }
    /* The programs' list cannot be replaced, but its entries can be deleted like any others. */
    struct prefix *prefixes = allocate(most, sizeof(*prefixes));
    for (size_t cursor = 0;
         count < most && lists_next(editor->lists, request->kind, request->list, &cursor, &entry);)
        prefixes[count++] = entry.prefix;
    const int error =
        lists_delete(editor->lists, request->kind, request->list, prefixes, count, NULL);
    free(prefixes);
    return editor_ok(editor, error) && editor_commit(editor);
}

bool request_flush(const struct request *request)
{
    struct editor editor;
    const bool is_done = editor_open(&editor, request, 0) && flush(&editor);

    editor_close(&editor);
    return is_done;
}
