/* SPDX-License-Identifier: MIT */
#include "pillion/block/own_network.h"

#include "common/log.h"
#include "pillion/block/prefix_text.h"
#include "pillion/block/surroundings.h"
#include "pillion/text.h"

enum allowance {
    NOT_ALLOWED,
    PARTLY_ALLOWED,
    ALL_ALLOWED
};

static enum allowance allowance_of(const struct lists *lists, const struct prefix *prefix)
{
    enum allowance allowance = NOT_ALLOWED;
    struct list_entry entry;

    for (size_t cursor = 0; lists_next(lists, LIST_ALLOW, NULL, &cursor, &entry);) {
        if (prefix_covers(&entry.prefix, prefix))
            return ALL_ALLOWED;
        if (prefix_covers(prefix, &entry.prefix))
            allowance = PARTLY_ALLOWED;
    }
    return allowance;
}

static const struct feed_entry *widest_over(const struct feed *feed, const struct prefix *prefix)
{
    const struct feed_entry *widest = NULL;

    for (const struct feed_entry *entry = feed->entries; entry < feed->entries + feed->count;
         entry++)
        if ((!widest || entry->prefix.bits < widest->prefix.bits) &&
            prefix_covers(&entry->prefix, prefix))
            widest = entry;
    return widest;
}

static bool is_in_force(const struct editor *editor, const struct prefix *prefix)
{
    struct list_entry entry;

    for (size_t cursor = 0; lists_next(editor->lists, LIST_BLOCK, NULL, &cursor, &entry);)
        if (prefix_covers(&entry.prefix, prefix))
            return true;
    return false;
}

static bool spares(const struct editor *editor, const struct landmark *landmark)
{
    const struct request *request = editor->request;
    const struct prefix *own = &landmark->prefix;
    const struct feed_entry *entry = widest_over(&request->feed, own);
    const enum allowance allowance = entry ? allowance_of(editor->lists, own) : ALL_ALLOWED;
    char text[PREFIX_TEXT_SIZE];

    if (allowance == ALL_ALLOWED)
        return true;
    /* What is typed, or names the subnet itself, is meant. A feed's wider entry seldom is. */
    const bool is_refused = request->file && !landmark->is_gateway &&
                            entry->prefix.bits < own->bits && allowance == NOT_ALLOWED &&
                            !request->caution.force && !is_in_force(editor, own);
    if (landmark->is_gateway)
        text_address(&own->address, text);
    else
        prefix_format(own, text);
    log_line("%s%s covers this host's own %s %s; to keep that reachable, run 'pillion allow add "
             "--dev %s %s'%s",
             is_refused ? "" : "warning: ", editor_describe(editor, entry),
             landmark->is_gateway ? "gateway" : "subnet", text, request->device, text,
             is_refused ? " first, or else give --force" : "");
    return !is_refused;
}

void own_network_check(struct editor *editor)
{
    struct surroundings surroundings;

    if (editor->request->kind != LIST_BLOCK)
        return;
    const int error = surroundings_read(&surroundings, editor->target.config.ifindex);
    if (error)
        log_line("warning: cannot ask the kernel for this host's subnets and gateways (%s); check "
                 "yourself that they are not listed",
                 strerror(-error));
    for (unsigned i = 0; i < surroundings.count; i++)
        editor->is_refused |= !spares(editor, &surroundings.landmarks[i]);
}
