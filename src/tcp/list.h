/* SPDX-License-Identifier: MIT */
/* Intrusive circular lists. A link that is on no list holds null pointers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct link {
    struct link *next;
    struct link *previous;
};

static inline void list_init(struct link *list)
{
    list->next = list;
    list->previous = list;
}

static inline bool list_is_empty(const struct link *list)
{
    return list->next == list;
}

static inline bool link_is_listed(const struct link *link)
{
    return link->next != NULL;
}

static inline void list_append(struct link *list, struct link *link)
{
    link->next = list;
    link->previous = list->previous;
    list->previous->next = link;
    list->previous = link;
}

static inline void list_append_once(struct link *list, struct link *link)
{
    if (!link_is_listed(link))
        list_append(list, link);
}

/* Does nothing to a link that is on no list. */
static inline void link_remove(struct link *link)
{
    if (!link_is_listed(link))
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct link){0};
}

static inline struct link *list_pop(struct link *list)
{
    struct link *first = list->next;
    if (first == list)
        return NULL;
    list->next = first->next;
    first->next->previous = list;
    *first = (struct link){0};
    return first;
}
