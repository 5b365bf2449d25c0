/* SPDX-License-Identifier: MIT */
#include "pillion/state/state.h"

#include <stdlib.h>
#include <time.h>

#include "common/clock.h"
#include "pillion/text.h"

void state_free(struct state *state)
{
    free(state->entries);
    free(state->stage);
    json_decref(state->list_names);
}

void state_add_entry(struct state *state, struct list_entry entry)
{
    if (state->entry_count == state->entry_room) {
        state->entry_room = 2 * state->entry_room + 1024;
        state->entries = reallocarray(state->entries, state->entry_room, sizeof(entry));
        if (!state->entries)
            text_out_of_memory();
    }
    if (!state->list_names)
        state->list_names = json_object();
    if (!json_object_get(state->list_names, entry.list))
        json_object_set_new(state->list_names, entry.list, json_string(entry.list));
    entry.list = string_in(state->list_names, entry.list);
    state->entries[state->entry_count++] = entry;
}

int64_t state_boot_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec - (int64_t)lists_now();
}
