/* SPDX-License-Identifier: MIT */
/*
 * Drives src/guard/lists/ by lines on standard input, for tests/unit/xdp/list_rig.py. Each answer
 * ends with a line "= RESULT EXPLANATION". The pipeline is attached nowhere.
 */
#include "guard/edition.h"
#include "guard/lists/lists.h"
#include "xdp/bans.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    GROWTH = 4096
};

static struct parts parts;
static struct lists *lists;
static struct list_entry *entries;
static size_t entry_count;

static char *word(void)
{
    static char none[] = "0";
    char *next = strtok(NULL, " \n");
    return next ? next : none;
}

static uint64_t number(void)
{
    return strtoull(word(), NULL, 10);
}

static const char *list_or_any(void)
{
    const char *name = word();
    return strcmp(name, "*") == 0 ? NULL : name;
}

static struct ip_address address(void)
{
    const char *text = word();
    uint8_t bytes[16];

    if (inet_pton(AF_INET, text, bytes) == 1)
        return ip_from_v4(bytes);
    if (inet_pton(AF_INET6, text, bytes) != 1)
        abort();
    return ip_from_v6(bytes);
}

static void print_entry(const struct list_entry *entry)
{
    const bool is_v4 = ip_is_v4(&entry->prefix.address);
    char text[INET6_ADDRSTRLEN];

    inet_ntop(is_v4 ? AF_INET : AF_INET6, entry->prefix.address.bytes + (is_v4 ? 12 : 0), text,
              sizeof(text));
    printf("%d %s %s/%d %" PRIu64 " %" PRIu64 "\n", entry->kind, entry->list, text,
           entry->prefix.bits - (is_v4 ? V4_PREFIX_BITS : 0), entry->expires_ns, entry->drops);
}

/* With capacity 0 the stage is off. What the lists have is carried over, if they are open. */
static int load(void)
{
    const uint32_t capacity = (uint32_t)number();
    char message[PIPELINE_MESSAGE_SIZE];
    struct recipe recipe = {0};
    struct parts loaded;

    if (capacity)
        lists_plan(&recipe, capacity);
    int error = load_program(&recipe, parts.program_id ? &parts : NULL, &loaded, message);
    if (error)
        fprintf(stderr, "%s\n", message);
    if (!error && lists)
        error = lists_carry(lists, &loaded);
    if (error) {
        parts_close(&loaded);
        return error;
    }
    if (parts.program_id)
        parts_renew(&parts, &loaded);
    else
        parts = loaded;
    printf("%u\n", parts.program_id);
    for (unsigned i = 0; i < parts.other_count; i++)
        printf("%s %u\n", parts.others[i].name, parts.others[i].id);
    return 0;
}

static void queue_entry(void)
{
    if (entry_count % GROWTH == 0)
        entries = reallocarray(entries, entry_count + GROWTH, sizeof(*entries));
    if (!entries)
        abort();
    struct list_entry *entry = &entries[entry_count++];
    entry->kind = (enum list_kind)number();
    entry->list = strdup(word());
    const struct ip_address start = address();
    entry->prefix = prefix_of(&start, (unsigned)number());
    entry->expires_ns = number();
    entry->drops = number();
}

static int use_entries(int result)
{
    while (entry_count)
        free((void *)entries[--entry_count].list);
    return result;
}

static int add(void)
{
    return use_entries(lists_add(lists, entries, entry_count));
}

static int replace(void)
{
    const enum list_kind kind = (enum list_kind)number();
    return use_entries(lists_replace(lists, kind, word(), entries, entry_count));
}

static int delete_prefix(void)
{
    const enum list_kind kind = (enum list_kind)number();
    const char *list = list_or_any();
    const struct ip_address start = address();
    const struct prefix prefix = prefix_of(&start, (unsigned)number());
    bool found;

    const int error = lists_delete(lists, kind, list, &prefix, 1, &found);
    return error ? error : found;
}

static int show(void)
{
    struct list_entry entry;

    for (enum list_kind kind = 0; kind < LIST_KINDS; kind++)
        for (size_t cursor = 0; lists_next(lists, kind, NULL, &cursor, &entry);)
            print_entry(&entry);
    return 0;
}

static int check(void)
{
    const struct ip_address source = address();
    const struct list_decision decision = lists_check(lists, &source);

    if (decision.has_block)
        print_entry(&decision.block);
    if (decision.has_allow)
        print_entry(&decision.allow);
    return decision.is_blocked;
}

static int ban(void)
{
    static struct bans bans;
    const struct ip_address source = address();
    const int error = bans.summary ? 0 : bans_open(&bans, &parts);
    return error ? error : bans_add(&bans, &source, number());
}

static int end_trial(void)
{
    struct edition edition;

    int error = edition_open(&edition, &parts, "list");
    if (!error)
        error = edition_lock(&edition);
    if (!error)
        error = edition_end_trial(&edition, number());
    edition_close(&edition);
    return error;
}

static int run(const char *command)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } commands[] = {
        {"load", load}, {"add", add},     {"replace", replace}, {"delete", delete_prefix},
        {"show", show}, {"check", check}, {"ban", ban},         {"end-trial", end_trial},
    };

    for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
        if (strcmp(command, commands[i].name) == 0)
            return commands[i].run();
    if (strcmp(command, "read") == 0)
        return lists_read(&parts, &lists);
    if (strcmp(command, "edit") == 0)
        return lists_edit(&parts, (int)number(), &lists);
    if (strcmp(command, "afresh") == 0)
        return lists_edit_afresh(&parts, 0, &lists);
    if (strcmp(command, "commit") == 0)
        return lists_commit(lists, number());
    if (strcmp(command, "late-drops") == 0) {
        lists_carry_late_drops(lists);
        return 0;
    }
    if (strcmp(command, "close") != 0)
        abort();
    lists_close(lists);
    lists = NULL;
    return 0;
}

int main(void)
{
    char line[256];
    char message[LISTS_MESSAGE_SIZE];

    parts_init(&parts);
    while (fgets(line, sizeof(line), stdin)) {
        const char *command = strtok(line, " \n");
        if (strcmp(command, "entry") == 0) {
            queue_entry();
            continue;
        }
        const int result = run(command);
        printf("= %d %s\n", result, result < 0 ? lists_explain(lists, result, message) : "");
        fflush(stdout);
    }
    lists_close(lists);
    free(entries);
    return 0;
}
