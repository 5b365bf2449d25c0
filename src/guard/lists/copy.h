/* SPDX-License-Identifier: MIT */
/* What is behind `struct lists`. */
#pragma once

#include "guard/lists/store.h"
#include "xdp/bans.h"

struct lists {
    struct store store;
    struct items items;
    struct list_bank names;

    struct bans bans;
    struct items programs;
    struct items lifted; /* from `programs`, by the next commit */

    /* Of lists_carry: the new maps, and the items as they were written there. */
    struct store successor;
    struct items carried;
};

/* The number of a list's name, or -ENOENT. */
int lists_find_name(const struct lists *lists, const char *name);

static inline bool is_programs(const char *list)
{
    return list && strcmp(list, LIST_PROGRAMS) == 0;
}
