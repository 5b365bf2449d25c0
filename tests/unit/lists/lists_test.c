/* SPDX-License-Identifier: MIT */
/* The editor's copy of the lists, and the index that is built from it. No kernel is involved. */
#include "guard/lists/copy.h"
#include "guard/lists/index.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    MANY = 50000
};

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct lists));
    return !*state;
}

static int tear_down(void **state)
{
    lists_close(*state);
    return 0;
}

static struct list_entry ipv4(uint32_t number, unsigned bits, const char *list)
{
    const uint32_t wire = htobe32(number);
    const struct ip_address address = ip_from_v4(&wire);
    return (struct list_entry){.prefix = prefix_of(&address, bits), .list = list};
}

static int add(struct lists *lists, struct list_entry entry)
{
    return lists_add(lists, &entry, 1);
}

static void names_are_plain_and_short(void **state)
{
    const char *good[] = {"a", "0", "Feed_1.v6-x", "a234567890123456789012345678901"};
    const char *bad[] = {
        "", "-a", ".", "a b", "a\n", "\xc3\xa9", "a2345678901234567890123456789012"};

    for (size_t i = 0; i < sizeof(good) / sizeof(*good); i++)
        assert_int_equal(add(*state, ipv4(1, 32, good[i])), 0);
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
        assert_int_equal(add(*state, ipv4(1, 32, bad[i])), -EINVAL);
    assert_int_equal(add(*state, ipv4(1, 32, NULL)), -EINVAL);
    assert_int_equal(add(*state, ipv4(1, 32, LIST_PROGRAMS)), -EROFS);
    assert_int_equal(lists_count(*state, LIST_BLOCK, NULL), 4);
}

static void an_emptied_list_gives_up_its_name(void **state)
{
    char name[LIST_NAME_SIZE];

    for (int i = 0; i < LISTS_MAX_NAMES; i++) {
        snprintf(name, sizeof(name), "feed-%d", i);
        assert_int_equal(add(*state, ipv4(1, 32, name)), 0);
    }
    assert_int_equal(add(*state, ipv4(1, 32, "x")), -EMLINK);
    assert_int_equal(lists_replace(*state, LIST_BLOCK, "never-loaded", NULL, 0), 0);
    assert_int_equal(lists_replace(*state, LIST_BLOCK, "feed-7", NULL, 0), 0);
    assert_int_equal(add(*state, ipv4(1, 32, "x")), 0);
    assert_int_equal(lists_count(*state, LIST_BLOCK, "x"), 1);
    assert_int_equal(lists_count(*state, LIST_BLOCK, "feed-7"), 0);
    assert_int_equal(lists_count(*state, LIST_ALLOW, "x"), 0);
}

static void host_bits_are_cleared_and_lengths_checked(void **state)
{
    const struct list_entry network = ipv4(0xc6130000, 24, "a");
    struct list_entry entry = ipv4(0xc6130007, 24, "a");
    size_t cursor = 0;

    entry.expires_ns = UINT64_MAX;
    assert_int_equal(add(*state, entry), 0);
    assert_int_equal(add(*state, ipv4(1, 33, "a")), -EINVAL);
    entry.prefix.bits = V4_PREFIX_BITS - 1;
    assert_int_equal(add(*state, entry), -EINVAL);

    assert_true(lists_next(*state, LIST_BLOCK, "a", &cursor, &entry));
    assert_true(ip_equal(&entry.prefix.address, &network.prefix.address));
    assert_true(entry.expires_ns > UINT64_MAX - LIST_NS_PER_MS);
    assert_false(lists_next(*state, LIST_BLOCK, "a", &cursor, &entry));
}

static int by_record(const void *a, const void *b)
{
    return compare_records(a, b);
}

static void every_digit_is_sorted(void **state)
{
    unsigned short seed[3] = {1};
    struct items items;
    struct items expected;

    (void)state;
    assert_int_equal(items_reserve(&items, MANY) | items_reserve(&expected, MANY), 0);
    for (; items.count < MANY; items.count++) {
        struct list_record *record = &items.at[items.count].record;
        *record = (struct list_record){.section = nrand48(seed) % LIST_SECTIONS,
                                       .bits = nrand48(seed) % 2 * ADDRESS_BITS,
                                       .name = nrand48(seed) % LIST_NAMES};
        *(nrand48(seed) % 2 ? &record->key.high : &record->key.low) = 1ULL << nrand48(seed) % 64;
        expected.at[items.count].record = *record;
    }
    qsort(expected.at, MANY, sizeof(struct item), by_record);
    assert_int_equal(items_sort(&items), 0);
    for (size_t i = 0; i < MANY; i++)
        assert_int_equal(compare_records(&items.at[i].record, &expected.at[i].record), 0);
    items_free(&items);
    items_free(&expected);
}

static void a_cluster_is_divided_at_once(void **state)
{
    struct lists *lists = *state;
    struct list_entry *entries = calloc(MANY, sizeof(*entries));
    struct list_index index = {.first_record = 1, .word_room = LIST_BANK_WORDS(MANY)};

    index.words = calloc(index.word_room, sizeof(*index.words));
    assert_true(entries && index.words);
    for (uint32_t i = 0; i < MANY; i++)
        entries[i] = ipv4(0xc6120000 + 2 * i, 32, "a");
    assert_int_equal(lists_add(lists, entries, MANY), 0);
    list_index_build(&index, &lists->items, &lists->names);

    assert_int_equal(index.roots[0].node.skip, 15);
    assert_int_equal(index.word_count, 1U << index.roots[0].node.width);
    for (uint32_t i = 0; i < index.word_count; i++)
        assert_in_range(index.words[i].leaf.count, 0, 4);
    free(index.words);
    free(entries);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(names_are_plain_and_short),
        TEST(an_emptied_list_gives_up_its_name),
        TEST(host_bits_are_cleared_and_lengths_checked),
        TEST(every_digit_is_sorted),
        TEST(a_cluster_is_divided_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
