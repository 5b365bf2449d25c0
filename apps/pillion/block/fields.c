/* SPDX-License-Identifier: MIT */
#include "pillion/block/fields.h"

#include <string.h>

static size_t blank_length(const char *text, size_t length)
{
    if (length >= 1 && (*text == ' ' || *text == '\t'))
        return 1;
    return length >= 2 && memcmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

struct field field_trimmed(const char *text, size_t length)
{
    for (size_t blank; (blank = blank_length(text, length)); length -= blank)
        text += blank;
    for (;;) {
        if (length >= 1 && blank_length(text + length - 1, 1))
            length -= 1;
        else if (length >= 2 && blank_length(text + length - 2, 2) == 2)
            length -= 2;
        else
            return (struct field){text, length};
    }
}

struct field field_without_comment(struct field field)
{
    const char *mark = memchr(field.text, '#', field.length);
    return mark ? field_trimmed(field.text, (size_t)(mark - field.text)) : field;
}

bool field_is(struct field field, const char *word)
{
    return field.length == strlen(word) && memcmp(field.text, word, field.length) == 0;
}

static const char *closing_quote(const char *text)
{
    while ((text = strchr(text, '"')) && text[1] == '"')
        text += 2;
    return text;
}

void fields_split(const char *record, char delimiter, struct fields *fields)
{
    const char ends[] = {delimiter, delimiter == ' ' ? '\t' : '\0', '\0'};

    fields->count = 0;
    for (const char *at = record;; at++) {
        at += strspn(at, delimiter == '\t' ? " " : " \t");
        const char *quote = *at == '"' ? closing_quote(at + 1) : at;
        fields->is_open = !quote;
        const char *end = quote ? quote + strcspn(quote, ends) : at + strlen(at);
        struct field field = field_trimmed(at, (size_t)(end - at));

        if (*at == '"' && quote == field.text + field.length - 1)
            field = field_trimmed(at + 1, field.length - 2);
        if (fields->count < MAX_FIELDS && (delimiter != ' ' || end > at))
            fields->at[fields->count++] = field;
        if (!*end)
            return;
        at = end;
    }
}

char fields_delimiter(const char *record)
{
    struct fields fields;
    char best = ' ';
    int most = 1;

    for (const char *delimiter = "\t,;|"; *delimiter; delimiter++) {
        fields_split(record, *delimiter, &fields);
        if (fields.count > most) {
            most = fields.count;
            best = *delimiter;
        }
    }
    return best;
}
