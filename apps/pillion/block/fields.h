/* SPDX-License-Identifier: MIT */
/* The fields of a record, with quotes as in RFC 4180 §2. */
#ifndef PILLION_BLOCK_FIELDS_H
#define PILLION_BLOCK_FIELDS_H

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_FIELDS = 256
};

struct field {
    const char *text;
    size_t length;
};

struct fields {
    int count;    /* those past the limit are left out */
    bool is_open; /* the record ends inside quotes, so it goes on in the next line */
    struct field at[MAX_FIELDS];
};

/* Without the spaces, tabs and no-break spaces at its ends. */
struct field field_trimmed(const char *text, size_t length);
/* Up to a #. */
struct field field_without_comment(struct field field);
bool field_is(struct field field, const char *word);

/* Each is trimmed, and without its outer quotes. A space as the delimiter means any blanks. */
void fields_split(const char *record, char delimiter, struct fields *fields);

/* Of tab, comma, semicolon and bar, the one that gives the most fields; or else a space. */
char fields_delimiter(const char *record);

#endif
