/* SPDX-License-Identifier: MIT */
/* From the text of one prefix or range to entries. */
#include <stdlib.h>

#include "pillion/block/feed_formats.h"
#include "pillion/block/prefix_text.h"

enum {
    FIRST_ROOM = 1024
};

static const char *append(struct feed *feed, const struct feed_entry *entry)
{
    if (feed->count == feed->limit)
        return "is more than any list can hold; split the file";
    if (feed->count == feed->room) {
        const size_t room = feed->room ? 2 * feed->room : FIRST_ROOM;
        struct feed_entry *entries = reallocarray(feed->entries, room, sizeof(*entries));
        if (!entries)
            return "does not fit in memory; raise its limit";
        feed->entries = entries;
        feed->room = room;
    }
    feed->entries[feed->count++] = *entry;
    return NULL;
}

static int compare(const struct ip_address *one, const struct ip_address *other)
{
    return memcmp(one->bytes, other->bytes, sizeof(one->bytes));
}

/* Halves the prefix until its pieces lie inside the range or outside it. */
// NOLINTNEXTLINE(misc-no-recursion): each call is one bit longer
static const char *append_within(struct feed *feed, struct feed_entry entry,
                                 const struct ip_address range[2])
{
    const struct ip_address last = prefix_last(&entry.prefix);

    if (compare(&last, &range[0]) < 0 || compare(&entry.prefix.address, &range[1]) > 0)
        return NULL;
    if (compare(&entry.prefix.address, &range[0]) >= 0 && compare(&last, &range[1]) <= 0)
        return append(feed, &entry);
    const unsigned bit = entry.prefix.bits++;
    const char *cause = append_within(feed, entry, range);
    entry.prefix.address.bytes[bit / 8] |= 0x80 >> bit % 8;
    return cause ? cause : append_within(feed, entry, range);
}

static const char *append_range(struct feed *feed, struct feed_entry entry, struct field first,
                                struct field last)
{
    const struct ip_address mapped = ip_from_v4("\0\0\0");
    struct ip_address range[2];

    if (memchr(first.text, '/', first.length) || memchr(last.text, '/', last.length))
        return "is a range of prefixes; write its first and its last address";
    const char *cause = address_parse(first.text, first.length, &range[0]);
    if (cause || (cause = address_parse(last.text, last.length, &range[1])))
        return cause;
    if (ip_is_v4(&range[0]) != ip_is_v4(&range[1]))
        return "is a range with one end in IPv4 and one in IPv6; write two ranges";
    if (compare(&range[0], &range[1]) > 0)
        return "is a range that ends before it starts; put the lower address first";
    if (compare(&range[0], &mapped) < 0 && compare(&range[1], &mapped) > 0)
        return "is a range across the IPv4-mapped addresses; write it as prefixes";
    entry.prefix = prefix_around(&range[0], ip_common_bits(&range[0], &range[1]));
    return append_within(feed, entry, range);
}

const char *feed_add(struct feed *feed, const char *text, size_t length, uint32_t line,
                     uint32_t seconds)
{
    struct feed_entry entry = {.line = line, .seconds = seconds};
    const char *dash = memchr(text, '-', length);

    if (dash && dash[-(dash > text)] != '/') {
        const size_t before = (size_t)(dash - text);
        return append_range(feed, entry, field_trimmed(text, before),
                            field_trimmed(dash + 1, length - before - 1));
    }
    const char *cause = prefix_parse(text, length, &entry.prefix);
    return cause ? cause : append(feed, &entry);
}

void feed_free(struct feed *feed)
{
    free(feed->entries);
    feed->entries = NULL;
    feed->count = feed->room = 0;
}
