/* SPDX-License-Identifier: MIT */
#include "pillion/block/editor.h"

#include <errno.h>
#include <stdlib.h>

#include "common/log.h"
#include "pillion/block/prefix_text.h"
#include "pillion/text.h"

enum {
    DESCRIPTION_SIZE = 512,
};

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (memory)
        return memory;
    log_line("out of memory; raise its limit");
    exit(EXIT_FAILURE);
}

bool editor_ok(const struct editor *editor, int error)
{
    char message[LISTS_MESSAGE_SIZE];

    if (error)
        log_line("%s", lists_explain(editor->lists, error, message));
    return !error;
}

bool editor_read(struct editor *editor, const struct request *request)
{
    *editor = (struct editor){.request = request};
    return target_open_lists(&editor->target, request->device, 0) &&
           editor_ok(editor, lists_read(&editor->target.parts, &editor->lists));
}

static void find_sessions(struct editor *editor)
{
    struct ssh_sessions all;

    lockout_find_sessions(&all);
    for (unsigned i = 0; i < all.count; i++)
        if (!lists_check(editor->lists, &all.flows[i].remote).is_blocked)
            editor->sessions.flows[editor->sessions.count++] = all.flows[i];
}

bool editor_open(struct editor *editor, const struct request *request, uint32_t stages)
{
    struct target *target = &editor->target;

    *editor = (struct editor){.request = request};
    for (int races = 1; target_open_lists(target, request->device, stages); races++) {
        const int error = lists_edit(&target->parts, target->config.ifindex, &editor->lists);
        if (!error)
            find_sessions(editor);
        if (error != -ESTALE || races == TARGET_MAX_RACES)
            return editor_ok(editor, error);
        editor_close(editor);
    }
    return false;
}

void editor_close(struct editor *editor)
{
    if (editor->lists)
        lists_close(editor->lists);
    editor->lists = NULL;
    target_close(&editor->target);
}

const char *editor_describe(const struct editor *editor, const struct feed_entry *entry)
{
    static char text[DESCRIPTION_SIZE];
    const size_t length = strlen(prefix_format(&entry->prefix, text));

    if (entry->line)
        snprintf(text + length, sizeof(text) - length, " (%.400s, line %u)", editor->request->file,
                 entry->line);
    return text;
}

static const char *culprit_of(const struct editor *editor, const struct list_entry *block)
{
    static char text[DESCRIPTION_SIZE];
    const struct request *request = editor->request;
    char prefix[PREFIX_TEXT_SIZE];

    for (size_t i = 0; request->kind == LIST_BLOCK && i < request->feed.count; i++)
        if (prefix_equal(&request->feed.entries[i].prefix, &block->prefix))
            return editor_describe(editor, &request->feed.entries[i]);
    snprintf(text, sizeof(text), "without its allow entry, %s in blocklist '%s'",
             prefix_format(&block->prefix, prefix), block->list);
    return text;
}

static bool spares_session(const struct editor *editor, const struct flow *session)
{
    const struct list_decision decision = lists_check(editor->lists, &session->remote);
    const uint64_t allowed_until = decision.has_allow ? decision.allow.expires_ns : 0;
    char address[INET6_ADDRSTRLEN];

    if (decision.is_blocked)
        return lockout_permits(&editor->request->caution, session,
                               culprit_of(editor, &decision.block));
    if (decision.has_block && allowed_until &&
        (!decision.block.expires_ns || decision.block.expires_ns > allowed_until))
        log_line("warning: the allow entry that saves your ssh session from %s expires before the "
                 "block does; add it again without --expire",
                 text_address(&session->remote, address));
    return true;
}

bool editor_commit(struct editor *editor)
{
    const struct request *request = editor->request;

    for (unsigned i = 0; i < editor->sessions.count; i++)
        editor->is_refused |= !spares_session(editor, &editor->sessions.flows[i]);
    if (editor->is_refused ||
        !editor_ok(editor, lists_commit(editor->lists, (uint64_t)request->caution.trial_ns)))
        return false;
    lockout_announce_trial(&request->caution, request->device);
    return true;
}
