/* SPDX-License-Identifier: MIT */
/* The rows of CSV and its kin. */
#include "pillion/block/feed_formats.h"
#include "pillion/block/prefix_text.h"

enum {
    JOINED_SIZE = 2 * EXCERPT_SIZE + 2
};

static struct field join(struct field first, char mark, struct field second, char text[JOINED_SIZE])
{
    snprintf(text, JOINED_SIZE, "%.*s%c%.*s", (int)min_u32(first.length, EXCERPT_SIZE), first.text,
             mark, (int)min_u32(second.length, EXCERPT_SIZE), second.text);
    return (struct field){text, strlen(text)};
}

static bool starts_prefix(struct field address, struct field length, struct prefix *prefix)
{
    char text[JOINED_SIZE];
    struct ip_address first;
    const struct field joined = join(address, '/', length, text);

    return !address_parse(address.text, address.length, &first) &&
           !prefix_parse(joined.text, joined.length, prefix) && ip_equal(&prefix->address, &first);
}

static bool is_netblock(const char *line, char delimiter)
{
    struct fields row;
    struct prefix prefix;
    struct ip_address last;

    fields_split(line, delimiter, &row);
    if (row.count < 3 || !starts_prefix(row.at[0], row.at[2], &prefix) ||
        address_parse(row.at[1].text, row.at[1].length, &last))
        return false;
    const struct ip_address expected = prefix_last(&prefix);
    return ip_equal(&last, &expected);
}

char table_netblock_delimiter(const char *line)
{
    const char *delimiter = "\t,;| ";

    while (*delimiter && !is_netblock(line, *delimiter))
        delimiter++;
    return *delimiter;
}

static bool is_empty(const struct fields *row)
{
    for (int i = 0; i < row->count; i++)
        if (row->at[i].length)
            return false;
    return true;
}

/* Puts a range's end or a length, from a column of its own, behind the address. */
static void take_row(struct feed_reader *reader, const struct fields *row, int second)
{
    const struct table *table = &reader->table;
    const struct field address = field_without_comment(row->at[table->address]);
    struct field rest = second >= 0 ? field_without_comment(row->at[second]) : (struct field){0};
    char text[JOINED_SIZE];
    struct prefix prefix;

    if (!rest.length || memchr(address.text, '/', address.length)) {
        feed_take(reader, address, 0);
        return;
    }
    if (rest.text[0] == '/')
        rest = (struct field){rest.text + 1, rest.length - 1};
    const struct field joined = join(address, second == table->range_end ? '-' : '/', rest, text);
    if (table->may_be_size && !starts_prefix(address, rest, &prefix))
        feed_reject(reader, joined,
                    "may have a packet's length, not a prefix's; name the addresses with --column, "
                    "or call the other column prefix_length");
    else
        feed_take(reader, joined, 0);
}

static void read_record(struct feed_reader *reader, const char *record)
{
    const struct table *table = &reader->table;
    struct fields row;

    fields_split(record, table->delimiter, &row);
    if (is_empty(&row) || strcmp(record, table->header) == 0) {
        reader->feed->skipped++;
        return;
    }
    if (!table->has_columns && !table_find_columns(reader, &row))
        return;
    const int second = table->range_end >= 0 ? table->range_end : table->length;
    if (table->address >= row.count || second >= row.count || !row.at[table->address].length)
        feed_reject(reader, field_trimmed(record, strlen(record)),
                    "has nothing in the column of the addresses; complete the row, or take it out");
    else
        take_row(reader, &row, second);
}

/* A quoted field can go on over several lines. */
void table_read(struct feed_reader *reader, const char *line)
{
    char record[LONGEST_LINE + 1];
    struct fields fields;

    if (!strchr(line, '"')) {
        read_record(reader, line);
        return;
    }
    fields.is_open = true;
    for (size_t length = 0; line && length + strlen(line) <= LONGEST_LINE;) {
        length = (size_t)(stpcpy(record + length, line) - record);
        if (strchr(line, '"'))
            fields_split(record, reader->table.delimiter, &fields);
        if (!fields.is_open) {
            read_record(reader, record);
            return;
        }
        record[length++] = '\n';
        line = lines_next(reader->lines);
    }
    if (!reader->lines->problem[0]) {
        reader->lines->number = reader->line;
        lines_refuse(reader->lines, "a quote opens here and never closes; add the other one");
    }
}
