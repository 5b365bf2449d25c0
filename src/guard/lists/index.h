/* SPDX-License-Identifier: MIT */
/* Works out what XDP needs to search a bank's records: their links, and the index. */
#pragma once

#include "guard/lists/items.h"

struct list_index {
    /* Where the records and the words will be in their maps. */
    uint32_t first_record;
    uint32_t first_word;
    uint32_t word_room;

    union list_word roots[LIST_SECTIONS];
    union list_word *words; /* the caller's, with room for `word_room` */
    uint32_t word_count;
};

/* Also moves the item that decides a prefix behind its equals, so the items are no longer sorted.
 */
void list_index_build(struct list_index *index, struct items *items, const struct list_bank *names);
