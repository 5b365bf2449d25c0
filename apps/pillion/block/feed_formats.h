/* SPDX-License-Identifier: MIT */
/* What the readers of each format share. They count a line as taken, skipped or rejected. */
#ifndef PILLION_BLOCK_FEED_FORMATS_H
#define PILLION_BLOCK_FEED_FORMATS_H

#include <jansson.h>

#include "pillion/block/feed.h"
#include "pillion/block/fields.h"

/* Columns count from 0, and are -1 if there is none. */
struct table {
    char *header; /* NULL until there is one */
    char delimiter;
    bool has_columns;
    int address, range_end, length;
    bool may_be_size; /* the length could be that of a packet */
};

struct feed_reader {
    struct feed *feed;
    struct lines *lines;
    size_t line;  /* where the record began */
    json_t *sets; /* ipset's, by name */
    struct table table;
};

/* The message is "'TEXT' cause". */
void feed_reject(struct feed_reader *reader, struct field text, const char *cause);
void feed_take(struct feed_reader *reader, struct field text, uint32_t seconds);

/* False if the line is no command of ipset's. */
bool ipset_read(struct feed_reader *reader, const char *line);

/* Whether a line is a header that names the addresses' column, or `column` if that is not NULL. */
bool table_is_header(const char *line, const char *column);
/* Whether it could be the header over that row, whatever its names. */
bool table_fits_header(const char *line, const char *row);
/* That of a row which starts with a prefix's first address, last address and length, or else 0. */
char table_netblock_delimiter(const char *line);
/* From its first row. If they cannot be told, that becomes the lines' problem. */
bool table_find_columns(struct feed_reader *reader, const struct fields *row);
void table_read(struct feed_reader *reader, const char *line);

#endif
