/* SPDX-License-Identifier: MIT */
/* `list`, `lists` and `check`. No prefix or valid name needs escaping, so JSON is printed as is. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "pillion/block/editor.h"
#include "pillion/block/prefix_text.h"
#include "pillion/text.h"

struct list_total {
    char name[LIST_NAME_SIZE];
    size_t entries;
    uint64_t drops;
};

static const char *name_of(const struct list_entry *entry)
{
    return list_name_is_valid(entry->list) ? entry->list : "?";
}

static int64_t seconds_left(const struct list_entry *entry, uint64_t now)
{
    return timeout_until((int64_t)entry->expires_ns, (int64_t)now, SECOND);
}

static void print_json(const struct list_entry *entry, uint64_t now)
{
    char prefix[PREFIX_TEXT_SIZE];

    printf("{\"prefix\":\"%s\",\"list\":\"%s\",\"%s\":%" PRIu64 ",\"expires_in\":",
           prefix_format(&entry->prefix, prefix), name_of(entry), counter_word(entry->kind),
           entry->drops);
    if (entry->expires_ns)
        printf("%" PRId64 "}", seconds_left(entry, now));
    else
        fputs("null}", stdout);
}

static void print_line(const struct list_entry *entry, uint64_t now)
{
    char prefix[PREFIX_TEXT_SIZE];

    printf("%-18s list=%s %s=%" PRIu64 " expires=", prefix_format(&entry->prefix, prefix),
           name_of(entry), counter_word(entry->kind), entry->drops);
    if (entry->expires_ns)
        printf("%" PRId64 "s\n", seconds_left(entry, now));
    else
        puts("never");
}

bool request_entries(const struct request *request)
{
    struct editor editor;
    struct list_entry entry;
    const bool is_read = editor_read(&editor, request);
    const uint64_t now = lists_now();
    size_t count = 0;

    if (is_read && request->json)
        printf("{\"version\":%d,\"entries\":[", JSON_VERSION);
    for (size_t cursor = 0;
         is_read && lists_next(editor.lists, request->kind, request->list, &cursor, &entry);) {
        if (count++ && request->json)
            putchar(',');
        (request->json ? print_json : print_line)(&entry, now);
    }
    if (is_read && request->json)
        puts("]}");
    if (is_read && request->list && !count)
        log_line("note: there is no %slist '%s'", kind_word(request->kind), request->list);
    editor_close(&editor);
    return is_read;
}

/* Keeps them in the order of their names. Gives how many there are. */
static size_t add_up(const struct editor *editor, struct list_total *totals, size_t room)
{
    struct list_entry entry;
    size_t count = 0;

    for (size_t cursor = 0;
         lists_next(editor->lists, editor->request->kind, NULL, &cursor, &entry);) {
        const char *name = name_of(&entry);
        size_t place = 0;
        while (place < count && strcmp(totals[place].name, name) < 0)
            place++;
        if (place == count || strcmp(totals[place].name, name) != 0) {
            if (count == room)
                continue;
            memmove(&totals[place + 1], &totals[place], (count++ - place) * sizeof(*totals));
            totals[place] = (struct list_total){0};
            snprintf(totals[place].name, LIST_NAME_SIZE, "%s", name);
        }
        totals[place].entries++;
        totals[place].drops += entry.drops;
    }
    return count;
}

static void print_names(const struct editor *editor)
{
    static struct list_total totals[LISTS_MAX_NAMES + 1];
    const size_t count = add_up(editor, totals, LISTS_MAX_NAMES + 1);
    const struct list_usage usage = lists_usage(editor->lists);
    const char *counter = counter_word(editor->request->kind);
    const bool json = editor->request->json;

    if (json)
        printf("{\"version\":%d,\"capacity\":%u,\"used\":%u,\"lists\":[", JSON_VERSION,
               usage.capacity, usage.entries[LIST_BLOCK] + usage.entries[LIST_ALLOW]);
    for (const struct list_total *total = totals; total < totals + count; total++) {
        if (json)
            printf("%s{\"name\":\"%s\",\"entries\":%zu,\"%s\":%" PRIu64 "}",
                   total > totals ? "," : "", total->name, total->entries, counter, total->drops);
        else
            printf("%-18s entries=%zu %s=%" PRIu64 "\n", total->name, total->entries, counter,
                   total->drops);
    }
    if (json)
        puts("]}");
}

bool request_names(const struct request *request)
{
    struct editor editor;
    const bool is_read = editor_read(&editor, request);

    if (is_read)
        print_names(&editor);
    editor_close(&editor);
    return is_read;
}

static void print_member(const char *key, const struct list_entry *entry)
{
    printf(",\"%s\":", key);
    if (entry)
        print_json(entry, lists_now());
    else
        fputs("null", stdout);
}

static void print_decision(const struct list_decision *decision, const char *address, bool json)
{
    const struct list_entry *block = decision->has_block ? &decision->block : NULL;
    const struct list_entry *allow = decision->has_allow ? &decision->allow : NULL;
    const struct list_entry *winner = allow ? allow : block;
    const char *verdict = allow ? "allowed" : block ? "blocked" : "unlisted";
    char prefix[PREFIX_TEXT_SIZE];

    if (json) {
        printf("{\"version\":%d,\"address\":\"%s\",\"verdict\":\"%s\"", JSON_VERSION, address,
               verdict);
        print_member("block", block);
        print_member("allow", allow);
        puts("}");
        return;
    }
    printf("%s is %s", address, verdict);
    if (winner)
        printf(" by %s in list '%s'", prefix_format(&winner->prefix, prefix), name_of(winner));
    else
        printf(": no entry covers it");
    if (winner && winner->expires_ns)
        printf(" for another %" PRId64 " s", seconds_left(winner, lists_now()));
    if (allow && block)
        printf(", which beats %s in blocklist '%s'", prefix_format(&block->prefix, prefix),
               name_of(block));
    putchar('\n');
}

bool request_check(const struct request *request, const struct ip_address *address)
{
    struct editor editor;
    const bool is_read = editor_read(&editor, request);
    char text[INET6_ADDRSTRLEN];

    if (is_read) {
        const struct list_decision decision = lists_check(editor.lists, address);
        print_decision(&decision, text_address(address, text), request->json);
    }
    editor_close(&editor);
    return is_read;
}
