/* SPDX-License-Identifier: MIT */
/* Tells a feed's format from its lines, and reads the plain one and JSON. */
#include <ctype.h>
#include <stdlib.h>

#include "pillion/block/feed_formats.h"
#include "pillion/block/flat_json.h"
#include "pillion/block/prefix_text.h"

enum {
    MAX_TITLES = 8
};

/* A line that is an error, unless what follows explains it. */
struct doubt {
    size_t line;
    char *text;
};

struct reading {
    struct feed_reader reader;
    bool has_begun;         /* with its entries, so no header can follow */
    char *commented_header; /* the last comment that looks like one */
    struct doubt titles[MAX_TITLES];
    size_t title_count;
    struct doubt metadata;
};

static void note_problem(struct feed *feed, struct lines *lines)
{
    if (feed->rejected < FEED_MAX_COMPLAINTS)
        memcpy(feed->complaints[feed->rejected], lines->problem, LINES_PROBLEM_SIZE);
    feed->rejected++;
}

void feed_reject(struct feed_reader *reader, struct field text, const char *cause)
{
    struct lines place = {.name = reader->lines->name, .number = reader->line};
    char excerpt[EXCERPT_SIZE];

    lines_refuse(&place, "'%s' %s", excerpt_of(text.text, text.length, excerpt), cause);
    note_problem(reader->feed, &place);
}

void feed_take(struct feed_reader *reader, struct field text, uint32_t seconds)
{
    const char *cause =
        feed_add(reader->feed, text.text, text.length, (uint32_t)reader->line, seconds);
    if (cause)
        feed_reject(reader, text, cause);
    else
        reader->feed->taken++;
}

static char *copy_of(struct reading *reading, const char *text)
{
    char *copy = strdup(text);
    if (!copy)
        lines_refuse(reading->reader.lines, "out of memory; raise its limit");
    return copy;
}

/* Without its comment, and the quotes and empty cells that a spreadsheet adds. */
static struct field plain_part(const char *line)
{
    struct field part = field_trimmed(line, strcspn(line, "#;"));

    while (part.length && part.text[part.length - 1] == ',')
        part = field_trimmed(part.text, part.length - 1);
    if (part.length >= 2 && part.text[0] == '"' && part.text[part.length - 1] == '"')
        return field_trimmed(part.text + 1, part.length - 2);
    return part;
}

static bool starts_with_address(struct field part)
{
    const char *text = part.text + (part.text[0] == '"');
    struct ip_address address;
    return !address_parse(text, strspn(text, "0123456789abcdefABCDEF:."), &address);
}

static bool has_several_fields(struct field part)
{
    const size_t first = strcspn(part.text, " \t,|");
    return first < part.length && part.text[first - (first > 0)] != '-' &&
           part.text[first + strspn(part.text + first, " \t")] != '-';
}

static void read_plain(struct feed_reader *reader, const char *line)
{
    const struct field part = plain_part(line);

    if (has_several_fields(part) && starts_with_address(part))
        feed_reject(reader, part,
                    "has more than an address; write a range as A-B, a mask after / and a remark "
                    "after #, or read one column alone with --column N");
    else
        feed_take(reader, part, 0);
}

static void settle_metadata(struct reading *reading, bool is_last)
{
    struct feed_reader then = reading->reader;
    char *text = reading->metadata.text;

    then.line = reading->metadata.line;
    if (text && is_last && then.feed->taken)
        then.feed->skipped++;
    else if (text)
        feed_reject(&then, field_trimmed(text, strlen(text)),
                    "has no \"cidr\"; put each address under that key");
    free(text);
    reading->metadata.text = NULL;
}

static void read_json(struct reading *reading, struct field line)
{
    struct feed_reader *reader = &reading->reader;
    struct field found;

    if (flat_json_find(line.text, "cidr", &found)) {
        feed_take(reader, field_trimmed(found.text, found.length), 0);
        return;
    }
    json_t *object =
        json_loadb(line.text, line.length, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *cidr = json_object_get(object, "cidr");
    const char *type = json_string_value(json_object_get(object, "type"));

    if (!json_is_object(object))
        feed_reject(reader, line,
                    "is not one whole JSON object with distinct keys; put one on each line, as "
                    "\"jq -c '.[]'\" does");
    else if (json_is_string(cidr))
        feed_take(reader, field_trimmed(json_string_value(cidr), json_string_length(cidr)), 0);
    else if (cidr)
        feed_reject(reader, line, "has a \"cidr\" that is not a string; give one prefix in quotes");
    else if (type && strcmp(type, "metadata") == 0)
        reader->feed->skipped++;
    else
        reading->metadata = (struct doubt){reader->line, copy_of(reading, line.text)};
    json_decref(object);
}

/* Lines before a header are its title. Without one, they are what they seemed. */
static void settle_titles(struct reading *reading, bool have_header)
{
    struct feed_reader then = reading->reader;

    for (size_t i = 0; i < reading->title_count; i++) {
        then.line = reading->titles[i].line;
        if (have_header)
            then.feed->skipped++;
        else if (reading->titles[i].text)
            read_plain(&then, reading->titles[i].text);
        free(reading->titles[i].text);
    }
    reading->title_count = 0;
    reading->has_begun = true;
}

static void begin_table(struct reading *reading, const char *header, char delimiter)
{
    reading->reader.table = (struct table){copy_of(reading, header), .delimiter = delimiter};
    settle_titles(reading, true);
}

static bool may_hold_address(const char *line)
{
    for (const char *at = line; *at; at++)
        if (isxdigit((unsigned char)at[0]) && (at[1] == ':' || at[1] == '.') &&
            (at[2] == ':' || isdigit((unsigned char)at[2])))
            return true;
    return false;
}

/* For lines before the first entry. False if this one is still to be read. */
static bool look_for_header(struct reading *reading, const char *line)
{
    struct feed *feed = reading->reader.feed;
    const char *title = reading->title_count == 1 ? reading->titles[0].text : NULL;
    const char *comment = reading->commented_header;
    const struct field part = plain_part(line);

    if (table_is_header(line, feed->column)) {
        if (fields_delimiter(line) == ' ')
            settle_titles(reading, true);
        else
            begin_table(reading, line, fields_delimiter(line));
        feed->skipped++;
        return true;
    }
    if (title && table_fits_header(title, line)) {
        begin_table(reading, title, fields_delimiter(title));
    } else if (!feed->column && table_netblock_delimiter(line)) {
        begin_table(reading, "start,end", table_netblock_delimiter(line));
    } else if (!reading->title_count && comment && table_fits_header(comment, line)) {
        begin_table(reading, comment, fields_delimiter(comment));
    } else if (feed->column && may_hold_address(line)) {
        begin_table(reading, "", fields_delimiter(line));
    } else if (!starts_with_address(part) && !isdigit((unsigned char)part.text[0]) &&
               reading->title_count < MAX_TITLES) {
        reading->titles[reading->title_count++] =
            (struct doubt){reading->reader.line, copy_of(reading, line)};
        return true;
    } else {
        settle_titles(reading, false);
    }
    return false;
}

/* Between semicolons, a row whose first cell is empty starts as a comment does. */
static bool is_row_after_all(const struct table *table, const char *line)
{
    struct fields names, row;

    if (table->delimiter != ';' || line[0] != ';')
        return false;
    fields_split(table->header, ';', &names);
    fields_split(line, ';', &row);
    return row.count == names.count && !(table->has_columns && table->address == 0);
}

static void read_comment(struct reading *reading, const char *text)
{
    /* With its first name empty, a header between semicolons starts as a comment does. */
    const char *header = text + (text[0] == '#');

    reading->reader.feed->skipped++;
    if (!reading->has_begun && table_is_header(header, reading->reader.feed->column)) {
        free(reading->commented_header);
        reading->commented_header = copy_of(reading, header);
    }
}

static void read_line(struct reading *reading, const char *line)
{
    struct feed_reader *reader = &reading->reader;
    const struct field whole = field_trimmed(line, strlen(line));
    const char first = whole.text[0];

    if (!whole.length || line[strspn(line, ", \t")] == '\0') {
        reader->feed->skipped++;
        return;
    }
    if ((first == '#' || first == ';' || strncmp(whole.text, "//", 2) == 0) &&
        !is_row_after_all(&reader->table, line)) {
        read_comment(reading, whole.text);
        return;
    }
    settle_metadata(reading, false);
    if (reader->table.header) {
        table_read(reader, line);
    } else if (first == '<') {
        settle_titles(reading, false);
        lines_refuse(reader->lines, "this is HTML or XML, perhaps a server's error page; check "
                                    "the feed's address, and fetch it with 'curl --fail'");
    } else if (first == '{' || (first == '[' && !isxdigit((unsigned char)whole.text[1]))) {
        settle_titles(reading, false);
        read_json(reading, whole);
    } else if (islower((unsigned char)first) && ipset_read(reader, whole.text)) {
        settle_titles(reading, false);
    } else if (reading->has_begun || !look_for_header(reading, line)) {
        if (reader->table.header)
            table_read(reader, line);
        else
            read_plain(reader, line);
    }
}

bool feed_read(struct feed *feed, struct lines *lines)
{
    struct reading reading = {.reader = {.feed = feed, .lines = lines, .sets = json_object()}};

    for (const char *line; (line = lines_next(lines));) {
        reading.reader.line = lines->number;
        read_line(&reading, line);
        if (feed->count == feed->limit && feed->rejected)
            break;
    }
    settle_titles(&reading, false);
    settle_metadata(&reading, true);
    if (lines->problem[0])
        note_problem(feed, lines);
    free(reading.commented_header);
    free(reading.reader.table.header);
    json_decref(reading.reader.sets);
    return !feed->rejected;
}
