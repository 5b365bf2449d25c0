/* SPDX-License-Identifier: MIT */
/* The words of a line in the state's file. What returns false has set the lines' problem. */
#ifndef PILLION_STATE_READER_H
#define PILLION_STATE_READER_H

#include "pillion/state/state.h"

struct reader {
    struct state *state;
    struct lines *lines;
    char *rest; /* of the line */
    int64_t boot_time;
    bool has_ended;
    unsigned kinds_seen; /* a bit for each kind of line */
};

/* Empty at the end of the line. */
char *reader_word(struct reader *reader);
char *reader_rest(struct reader *reader);
bool reader_refuse(struct reader *reader, const char *word, const char *cause);
bool reader_number(struct reader *reader, const char *word, uint64_t least, uint64_t most,
                   uint64_t *number);
/* What follows "NAME=", or NULL. */
const char *assigned_value(const char *word, const char *name);
/* For what may be given only once. */
bool reader_once(struct reader *reader, const char *word, unsigned *seen, size_t kind);
/* The index in `names` of the word's NAME=, which is that of the final NULL if it has none. */
size_t assigned_name(const char *word, const char *const *names);

#endif
