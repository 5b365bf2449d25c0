/* SPDX-License-Identifier: MIT */
/* A table's header and first row tell where the addresses are. */
#include <ctype.h>
#include <stdlib.h>

#include "pillion/block/feed_formats.h"
#include "pillion/block/prefix_text.h"

enum {
    NAME_SIZE = 64
};

/* In lower case, without what is neither letter nor digit, and between spaces. */
static const char address_names[] =
    " ip ips ipv4 ipv6 ipaddr ipaddress ipaddresses addr address addresses cidr cidrs ipcidr "
    "cidrblock prefix prefixes ipprefix net network networks subnet netblock range iprange host "
    "src source srcip sourceip srcaddr sourceaddress dstip destinationip clientip remoteip "
    "remoteaddr indicator ioc iocvalue ";
static const char start_names[] = " start first from begin startip firstip fromip ipstart ipfrom "
                                  "startaddress firstaddress rangestart ";
static const char end_names[] =
    " end last to endip lastip toip ipend ipto endaddress lastaddress rangeend ";
static const char length_names[] =
    " mask netmask subnetmask prefixlen prefixlength masklen length bits ";
/* Those of them that a table of packets has too. */
static const char size_names[] = " length bits ";
/* These are a length only if their value is. */
static const char prefix_names[] = " cidr prefix subnet netblock ";

static bool is_named(struct field field, const char *names)
{
    char name[NAME_SIZE + 3] = " ";
    size_t length = 1;

    for (size_t i = 0; i < field.length && length <= NAME_SIZE; i++)
        if (isalnum((unsigned char)field.text[i]))
            name[length++] = (char)tolower((unsigned char)field.text[i]);
    name[length] = ' ';
    return strstr(names, name);
}

static size_t span_of(struct field field, const char *letters)
{
    size_t length = 0;
    while (length < field.length && strchr(letters, field.text[length]))
        length++;
    return length;
}

/* Also one with a mistake in it, but no date or time of day. */
static bool resembles_address(struct field field)
{
    const size_t dotted = span_of(field, "0123456789.");
    const size_t hexadecimal = span_of(field, "0123456789abcdefABCDEF:.");
    struct ip_address address;
    unsigned dots = 0;

    for (size_t i = 0; i < dotted; i++)
        dots += field.text[i] == '.';
    return (dots >= 3 && dotted > dots) || !address_parse(field.text, hexadecimal, &address);
}

static bool is_length(struct field cell)
{
    const struct field field = field_without_comment(cell);
    const size_t slash = field.length && field.text[0] == '/';
    const struct field rest = {field.text + slash, field.length - slash};
    const size_t digits = span_of(rest, "0123456789");

    return digits == rest.length || (rest.length > 4 && memcmp(rest.text, "255.", 4) == 0);
}

/* The column that --column names, or -1. */
static int column_called(const struct fields *names, const char *column)
{
    if (column[strspn(column, "0123456789")] == '\0') {
        const long number = strtol(column, NULL, 10);
        return number <= MAX_FIELDS ? (int)number - 1 : -1;
    }
    for (int i = 0; i < names->count; i++)
        if (names->at[i].length == strlen(column) &&
            strncasecmp(names->at[i].text, column, strlen(column)) == 0)
            return i;
    return -1;
}

/* A header of one name can have spaces in it, as in "IP address". */
static void split_header(const char *line, struct fields *names)
{
    const char delimiter = fields_delimiter(line);
    fields_split(line, delimiter == ' ' ? ',' : delimiter, names);
}

bool table_is_header(const char *line, const char *column)
{
    struct fields names;
    bool is_known = false;

    split_header(line, &names);
    for (int i = 0; i < names.count; i++) {
        if (resembles_address(names.at[i]))
            return false;
        is_known |= is_named(names.at[i], address_names) || is_named(names.at[i], start_names);
    }
    return is_known || (column && !isdigit(*column) && column_called(&names, column) >= 0);
}

bool table_fits_header(const char *line, const char *row)
{
    const char delimiter = fields_delimiter(line);
    struct fields names, values;
    bool has_address = false;

    fields_split(line, delimiter, &names);
    fields_split(row, delimiter, &values);
    if (delimiter == ' ' || names.count != values.count)
        return false;
    for (int i = 0; i < names.count; i++) {
        if (!resembles_address(values.at[i]))
            continue;
        if (span_of(names.at[i], "0123456789") || memchr(names.at[i].text, ':', names.at[i].length))
            return false;
        has_address = true;
    }
    return has_address;
}

/* The one column with such a name, if any, and such a value. -1 if none has, -2 if several have. */
static int only_column(const struct fields *names, const char *wanted, const struct fields *row,
                       bool (*fits)(struct field), int except)
{
    int found = -1;

    for (int i = 0; i < row->count; i++)
        if (i != except && (!fits || fits(row->at[i])) &&
            (!wanted || (i < names->count && is_named(names->at[i], wanted))))
            found = found == -1 ? i : -2;
    return found;
}

/* A mistake in the first row must not make single addresses of the ranges, so one end will do. */
static bool guess_range(struct table *table, const struct fields *names, const struct fields *row)
{
    int start = only_column(names, start_names, row, resembles_address, -1);
    int end = only_column(names, end_names, row, resembles_address, -1);

    if (start >= 0 && end == -1)
        end = only_column(names, end_names, row, NULL, -1);
    else if (end >= 0 && start == -1)
        start = only_column(names, start_names, row, NULL, -1);
    if (start < 0 || end < 0)
        return false;
    table->address = start;
    table->range_end = end;
    return true;
}

static void guess_columns(struct table *table, const struct fields *names, const struct fields *row)
{
    if (guess_range(table, names, row))
        return;
    const int named = only_column(names, length_names, row, NULL, -1);
    const int valued = only_column(names, prefix_names, row, is_length, -1);

    table->length = named == -1 ? valued : valued == -1 ? named : -2;
    table->address = only_column(names, address_names, row, resembles_address, table->length);
    if (table->address == -1)
        table->address = only_column(names, address_names, row, NULL, table->length);
    if (table->address == -1)
        table->address = only_column(names, NULL, row, resembles_address, table->length);
    if (table->length == -2)
        table->address = -2;
    table->may_be_size = table->length >= 0 && is_named(names->at[table->length], size_names);
}

bool table_find_columns(struct feed_reader *reader, const struct fields *row)
{
    struct table *table = &reader->table;
    const char *column = reader->feed->column;
    char excerpt[EXCERPT_SIZE];
    struct fields names;

    split_header(table->header, &names);
    table->range_end = table->length = -1;
    if (column)
        table->address = column_called(&names, column);
    else
        guess_columns(table, &names, row);
    table->has_columns = table->address >= 0;
    if (table->has_columns)
        return true;
    excerpt_of(table->header, strlen(table->header), excerpt);
    if (column)
        return lines_refuse(reader->lines, "--column names none of '%s'; give a name, or a number",
                            excerpt);
    return lines_refuse(reader->lines,
                        "%s of the columns '%s' could hold the addresses; choose with --column",
                        table->address == -1 ? "none" : "several", excerpt);
}
