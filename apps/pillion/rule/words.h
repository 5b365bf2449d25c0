/* SPDX-License-Identifier: MIT */
/* The names of actions, protocols and TCP flags. */
#ifndef PILLION_RULE_WORDS_H
#define PILLION_RULE_WORDS_H

#include <stddef.h>

/* A table ends with a row that has no name. Of several names for a value, the first is printed. */
struct word {
    const char *name;
    int value;
};

extern const struct word action_words[];
extern const struct word protocol_words[];
extern const struct word tcp_flag_words[];

/* In either case. -1 if there is none. */
int word_value(const struct word *table, const char *text, size_t length);
/* NULL if there is none. */
const char *word_name(const struct word *table, int value);

#endif
