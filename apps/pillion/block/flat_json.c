/* SPDX-License-Identifier: MIT */
#include "pillion/block/flat_json.h"

#include <string.h>

enum {
    MAX_MEMBERS = 16,
    MAX_DIGITS = 18,
};

static bool take(const char **at, char mark)
{
    while (**at == ' ')
        ++*at;
    if (**at != mark)
        return false;
    ++*at;
    return true;
}

static bool take_string(const char **at, struct field *string)
{
    if (!take(at, '"'))
        return false;
    const char *end = *at;
    while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    *string = (struct field){*at, (size_t)(end - *at)};
    *at = end + (*end == '"');
    return *end == '"';
}

static bool take_value(const char **at, struct field *string)
{
    *at += strspn(*at, " ");
    if (**at == '"')
        return take_string(at, string);
    const size_t digits = **at == '0' ? 1 : strspn(*at, "0123456789");
    *string = (struct field){0};
    *at += digits;
    return digits > 0 && digits <= MAX_DIGITS;
}

static bool is_new(const struct field *keys, int last)
{
    for (int i = 0; i < last; i++)
        if (keys[i].length == keys[last].length &&
            memcmp(keys[i].text, keys[last].text, keys[i].length) == 0)
            return false;
    return true;
}

bool flat_json_find(const char *line, const char *key, struct field *value)
{
    struct field keys[MAX_MEMBERS], string;
    int count = 0;

    *value = (struct field){0};
    if (!take(&line, '{'))
        return false;
    do {
        if (count == MAX_MEMBERS || !take_string(&line, &keys[count]) || !is_new(keys, count) ||
            !take(&line, ':') || !take_value(&line, &string))
            return false;
        if (field_is(keys[count++], key))
            *value = string;
    } while (take(&line, ','));
    return take(&line, '}') && take(&line, '\0') && value->text;
}
