/* SPDX-License-Identifier: MIT */
/* What a command line asks of the lists, and the commands that carry it out. */
#ifndef PILLION_BLOCK_REQUEST_H
#define PILLION_BLOCK_REQUEST_H

#include "guard/lists/lists.h"
#include "pillion/block/feed.h"
#include "pillion/block/lockout.h"

struct request {
    enum list_kind kind;
    const char *device;
    const char *list;    /* NULL for any */
    int64_t lifetime_ns; /* 0 for ever */
    struct caution caution;
    bool json;
    const char *file; /* its name, if the feed is not the operands */
    struct feed feed;
};

static inline const char *kind_word(enum list_kind kind)
{
    return kind == LIST_BLOCK ? "block" : "allow";
}

/* An allow entry counts the packets that it saved. */
static inline const char *counter_word(enum list_kind kind)
{
    return kind == LIST_BLOCK ? "drops" : "saved";
}

/* Each logs why it fails. */
bool request_add(const struct request *request);
bool request_load(const struct request *request);
bool request_delete(const struct request *request);
bool request_flush(const struct request *request);

bool request_entries(const struct request *request);
bool request_names(const struct request *request);
bool request_check(const struct request *request, const struct ip_address *address);

#endif
