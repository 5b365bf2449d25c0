/* SPDX-License-Identifier: MIT */
/* Feeds: whatever the bytes, entries are sound, messages are tame, and UTF-16 reads the same. */
#include <jansson.h>

#include "fuzz/fuzz.h"
#include "pillion/block/feed.h"
#include "pillion/block/flat_json.h"
#include "pillion/block/prefix_text.h"

static struct feed read_bytes(const void *bytes, size_t size, const char *column)
{
    struct feed feed = {.limit = 600, .column = column};
    struct lines lines;

    lines_adopt(&lines, fmemopen((void *)bytes, size, "r"), "f");
    feed_read(&feed, &lines);
    /* Only a quoted field makes one record of several lines. */
    if (!feed.rejected && !memchr(bytes, '"', size))
        REQUIRE(feed.taken + feed.skipped == lines.number);
    lines_close(&lines);
    return feed;
}

static void check_soundness(const struct feed *feed)
{
    REQUIRE(feed->count >= feed->taken && feed->count <= feed->limit);
    for (size_t i = 0; i < feed->count; i++) {
        char text[PREFIX_TEXT_SIZE];
        struct prefix again;
        prefix_format(&feed->entries[i].prefix, text);
        REQUIRE(!prefix_parse(text, strlen(text), &again));
        REQUIRE(prefix_equal(&again, &feed->entries[i].prefix));
    }
    for (size_t i = 0; i < feed->rejected && i < FEED_MAX_COMPLAINTS; i++) {
        REQUIRE(strchr(feed->complaints[i], ';'));
        for (const char *at = feed->complaints[i]; *at; at++)
            REQUIRE(*at >= ' ' && *at <= '~');
    }
}

static void check_as_utf16(const struct feed *feed, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (data[i] == 0 || data[i] > 0x7f || (i < 4 && data[i] < '\t') || data[0] == 'B')
            return;
    uint8_t *wide = calloc(size + 1, 2);
    for (size_t i = 0; i < size; i++)
        wide[2 * i + size % 2] = data[i];
    struct feed other = read_bytes(wide, 2 * size, feed->column);

    REQUIRE(other.count == feed->count && other.rejected == feed->rejected);
    REQUIRE(strcmp(other.complaints[0], feed->complaints[0]) == 0);
    for (size_t i = 0; i < feed->count; i++)
        REQUIRE(prefix_equal(&other.entries[i].prefix, &feed->entries[i].prefix));
    feed_free(&other);
    free(wide);
}

/* The pieces of a range follow each other without a gap, and no two could be joined. */
static void check_range(const uint8_t *ends)
{
    struct feed feed = {.limit = 64};
    char text[64];
    const int length = snprintf(text, sizeof(text), "%u.%u.%u.%u-%u.%u.%u.%u", ends[0], ends[1],
                                ends[2], ends[3], ends[4], ends[5], ends[6], ends[7]);
    const bool is_taken = !feed_add(&feed, text, (size_t)length, 0, 0);
    uint64_t next = load_be32(ends), previous_size = 0;

    REQUIRE(is_taken == (next <= load_be32(ends + 4)));
    for (size_t i = 0; i < feed.count; i++) {
        const uint64_t size = 1ULL << (ADDRESS_BITS - feed.entries[i].prefix.bits);
        REQUIRE(load_be32(feed.entries[i].prefix.address.bytes + 12) == next);
        REQUIRE(size != previous_size || !(next & size));
        previous_size = size;
        next += size;
    }
    REQUIRE(!is_taken || next == load_be32(ends + 4) + 1ULL);
    feed_free(&feed);
}

static void check_short_cut(const uint8_t *data, size_t size)
{
    char *line = strndup((const char *)data, size);
    struct field found;

    line[strcspn(line, "\n")] = '\0';
    if (flat_json_find(line, "cidr", &found)) {
        json_t *object = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        const char *cidr = json_string_value(json_object_get(object, "cidr"));
        REQUIRE(cidr && field_is(found, cidr));
        json_decref(object);
    }
    free(line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const columns[] = {NULL, NULL, NULL, NULL, NULL, "2", "ip"};
    struct feed feed = read_bytes(data, size, columns[size % 7]);

    check_soundness(&feed);
    check_as_utf16(&feed, data, size);
    feed_free(&feed);
    check_short_cut(data, size);
    if (size >= 8)
        check_range(data + size - 8);
    return 0;
}
