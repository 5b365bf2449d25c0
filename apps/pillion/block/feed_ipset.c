/* SPDX-License-Identifier: MIT */
/* What `ipset save` prints. */
#include <stdlib.h>

#include "pillion/block/feed_formats.h"
#include "pillion/block/prefix_text.h"

enum {
    LONGEST_TIMEOUT = 4294967, /* of any version of ipset */
    MAX_SETS = 65536,
    FIRST_OPTION = 3, /* after the command, the set, and its type or the entry */
};

static bool is_among(struct field word, const char *const *words)
{
    while (*words && !field_is(word, *words))
        words++;
    return *words;
}

/* The number that follows the option, or -1 once the line is rejected. */
static long value_of(struct feed_reader *reader, const struct fields *words, int option, long most)
{
    const struct field value = words->at[option + 1 < words->count ? option + 1 : option];
    const long number = strtol(value.text, NULL, 10);

    if (value.length && strspn(value.text, "0123456789") == value.length && number <= most &&
        (value.text[0] != '0' || value.length == 1))
        return number;
    feed_reject(reader, words->at[option], "lacks a number that ipset takes; save the set again");
    return -1;
}

/* NULL if there is no room for another. One that was never created has no options. */
static json_t *set_named(struct feed_reader *reader, struct field name)
{
    json_t *set = json_object_getn(reader->sets, name.text, name.length);

    if (!set && json_object_size(reader->sets) < MAX_SETS)
        json_object_setn_new_nocheck(reader->sets, name.text, name.length, json_object());
    if (!set && !(set = json_object_getn(reader->sets, name.text, name.length)))
        feed_reject(reader, name, "is one set too many; save one, with 'ipset save NAME'");
    return set;
}

static void read_create(struct feed_reader *reader, const struct fields *words, json_t *set)
{
    static const char *const plain_types[] = {"hash:ip", "hash:net", "bitmap:ip", NULL};
    struct field unusable = is_among(words->at[2], plain_types) ? (struct field){0} : words->at[2];

    for (int i = FIRST_OPTION; i < words->count; i++) {
        const bool is_timeout = field_is(words->at[i], "timeout");
        if (field_is(words->at[i], "bitmask"))
            unusable = words->at[i];
        if (!is_timeout && !field_is(words->at[i], "netmask"))
            continue;
        const long value = value_of(reader, words, i, is_timeout ? LONGEST_TIMEOUT : ADDRESS_BITS);
        if (value < 0)
            return;
        json_object_set_new(set, is_timeout ? "timeout" : "netmask", json_integer(value));
    }
    if (unusable.text)
        json_object_set_new(set, "unusable", json_stringn_nocheck(unusable.text, unusable.length));
    reader->feed->skipped++;
}

/* The entry's timeout, or -1 once the line is rejected. */
static long read_options(struct feed_reader *reader, const struct fields *words, long timeout)
{
    static const char *const with_values[] = {"comment", "packets",  "bytes", "skbmark",
                                              "skbprio", "skbqueue", NULL};

    for (int i = FIRST_OPTION; i < words->count && timeout >= 0; i++) {
        const struct field word = words->at[i];
        if (word.text[0] == '#' || word.text[0] == ';')
            break;
        if (field_is(word, "timeout")) {
            timeout = value_of(reader, words, i++, LONGEST_TIMEOUT);
        } else if (is_among(word, with_values)) {
            i++;
        } else if (!field_is(word, "-exist")) {
            feed_reject(reader, word,
                        field_is(word, "nomatch")
                            ? "makes an exception, which a list cannot hold; take the line out, "
                              "and give its address to 'pillion allow add'"
                            : "is not an option of ipset's that is known here; take it out");
            return -1;
        }
    }
    return timeout;
}

static void read_add(struct feed_reader *reader, const struct fields *words, json_t *set)
{
    const json_t *unusable = json_object_get(set, "unusable");
    const json_t *netmask = json_object_get(set, "netmask");
    struct field entry = words->at[2];
    char widened[2 * PREFIX_TEXT_SIZE];

    if (unusable || memchr(entry.text, ',', entry.length)) {
        if (unusable)
            entry = (struct field){json_string_value(unusable), json_string_length(unusable)};
        feed_reject(reader, entry,
                    "matches on something other than a prefix; save a set of type hash:ip, "
                    "hash:net or bitmap:ip, and use 'pillion rule add' for ports");
        return;
    }
    const long timeout =
        read_options(reader, words, (long)json_integer_value(json_object_get(set, "timeout")));
    if (timeout < 0)
        return;
    if (netmask && entry.length < PREFIX_TEXT_SIZE && !memchr(entry.text, '/', entry.length)) {
        entry.length = (size_t)snprintf(widened, sizeof(widened), "%.*s/%d", (int)entry.length,
                                        entry.text, (int)json_integer_value(netmask));
        entry.text = widened;
    }
    if (!json_object_get(set, "used") && json_object_set_new(set, "used", json_true()) == 0)
        reader->feed->ipsets++;
    feed_take(reader, entry, (uint32_t)timeout);
}

bool ipset_read(struct feed_reader *reader, const char *line)
{
    static const char *const edits[] = {"del", "flush", "destroy", "swap", "rename", NULL};
    const struct field verb = {line, strcspn(line, " \t")};
    const bool is_add = field_is(verb, "add");
    struct fields words;

    if (field_is(verb, "flush") && !reader->feed->taken) {
        reader->feed->skipped++;
        return true;
    }
    if (is_among(verb, edits)) {
        feed_reject(reader, verb, "edits a set; run the script, and load what 'ipset save' prints");
        return true;
    }
    if (!is_add && !field_is(verb, "create"))
        return false;
    fields_split(line, ' ', &words);
    if (words.count < FIRST_OPTION || words.is_open) {
        feed_reject(reader, field_trimmed(line, strlen(line)), "is cut short; save the set again");
        return true;
    }
    json_t *set = set_named(reader, words.at[1]);
    if (set)
        (is_add ? read_add : read_create)(reader, &words, set);
    return true;
}
