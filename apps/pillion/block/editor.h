/* SPDX-License-Identifier: MIT */
/* A command's turn at the lists. A call that fails logs why. */
#ifndef PILLION_BLOCK_EDITOR_H
#define PILLION_BLOCK_EDITOR_H

#include "pillion/block/request.h"
#include "pillion/target.h"

struct editor {
    const struct request *request;
    struct target target;
    struct lists *lists;
    struct ssh_sessions sessions; /* those that were not blocked when it opened */
    bool is_refused; /* for want of --force; the other reasons are still to be logged */
};

/* Close it also after a failure. */
bool editor_read(struct editor *editor, const struct request *request);
/* The same, to make a change. `stages` is as for target_open. */
bool editor_open(struct editor *editor, const struct request *request, uint32_t stages);
void editor_close(struct editor *editor);

/* Takes the result of a call of lists.h. */
bool editor_ok(const struct editor *editor, int error);

/* Puts the changes in force, unless they would shut the operator out. */
bool editor_commit(struct editor *editor);

/* Such as "192.0.2.0/24 (drop.txt, line 7)". It lasts until the next call. */
const char *editor_describe(const struct editor *editor, const struct feed_entry *entry);

/* Zeroed. Ends the program with a message if there is no memory. */
void *allocate(size_t count, size_t size);

#endif
