/* SPDX-License-Identifier: MIT */
/* The text of the scrubber's and the CPU redirect's settings, and how buckets are dealt. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "guard/onward/scrub.h"
#include "guard/onward/spread.h"

#define LONG_ADDRESS "fd00:1111:2222:3333:4444:5555:6666:777"

struct example {
    const char *text;
    const char *outcome; /* as it is written back, or a part of the refusal */
};

static void assert_outcome(const struct example *example, const char *written, const char *why)
{
    if (written)
        assert_string_equal(written, example->outcome ? example->outcome : example->text);
    else if (!example->outcome || !strstr(why, example->outcome))
        fail_msg("'%s' was refused with: %s", example->text, why);
}

static void pairs_as_text(void **state)
{
    static const struct example examples[] = {
        {"1 4094", NULL},
        {"4093 4094 next-hop 02:00:00:00:aa:01 keep " LONG_ADDRESS "1 keep " LONG_ADDRESS
         "2 keep " LONG_ADDRESS "3 keep " LONG_ADDRESS "4",
         NULL},
        {" 1\t2  keep 198.18.0.1 next-hop 02-00-00-00-AA-01 keep 198.18.0.1\r",
         "1 2 next-hop 02:00:00:00:aa:01 keep 198.18.0.1"},
        {"", "starts with"},
        {"1", "starts with"},
        {"0 1", "'0' is no VLAN id"},
        {"010 1", "'010' is no VLAN id"},
        {"1 65538", "'65538' is no VLAN id"},
        {"1 -2", "'-2' is no VLAN id"},
        {"1 2x", "'2x' is no VLAN id"},
        {"1 2 keep", "at 'keep'"},
        {"1 2 via 3", "at 'via'"},
        {"1 2 next-hop 02:00:00:00:aa", "no MAC address"},
        {"1 2 next-hop 02:00:00:00:aa:0g", "no MAC address"},
        {"1 2 next-hop 00:00:00:00:00:00", "not one station's"},
        {"1 2 next-hop 01:00:5e:00:00:01", "not one station's"},
        {"1 2 next-hop 02:00:00:00:aa:01 next-hop 02:00:00:00:aa:02", "one next hop"},
        {"1 2 keep 198.018.0.1", "no IP address"},
        {"1 2 keep ::1 keep ::2 keep ::3 keep ::4 keep ::5", "at most 4"},
        {"1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0 1 2 3", "too many words"},
    };
    (void)state;
    for (size_t i = 0; i < sizeof(examples) / sizeof(*examples); i++) {
        char why[ONWARD_MESSAGE_SIZE];
        char text[SCRUB_TEXT_SIZE];
        struct scrub_pair pair;
        const bool is_sound = scrub_parse(examples[i].text, &pair, why);
        assert_outcome(&examples[i], is_sound ? scrub_format(&pair, text) : NULL, why);
    }
}

static void spreading_as_text(void **state)
{
    static const struct example examples[] = {
        {"cpus 0-3,8,1022-1023 queue 16384 no-ports", NULL},
        {"cpus 3,1,2,2-2", "cpus 1-3 queue 2048"},
        {"0-3", "start with"},
        {"cpus 1,", "no list of CPUs"},
        {"cpus 1-", "no list of CPUs"},
        {"cpus 01", "no list of CPUs"},
        {"cpus 0x3", "no list of CPUs"},
        {"cpus 1024", "CPU 1024 is past the limit"},
        {"cpus 0-99999999999999999999999", "past the limit"},
        {"cpus 1 queue 7", "no queue size"},
        {"cpus 1 queue 16385", "no queue size"},
        {"cpus 1 queue", "at 'queue'"},
    };
    (void)state;
    for (size_t i = 0; i < sizeof(examples) / sizeof(*examples); i++) {
        char why[ONWARD_MESSAGE_SIZE];
        char text[SPREAD_TEXT_SIZE];
        struct spread_settings settings;
        const bool is_sound = spread_parse(examples[i].text, &settings, why);
        assert_outcome(&examples[i], is_sound ? spread_format(&settings, text) : NULL, why);
    }
}

static void the_longest_list_fits(void **state)
{
    char why[ONWARD_MESSAGE_SIZE];
    char text[CPUS_TEXT_SIZE];
    cpu_set_t cpus = {0};
    cpu_set_t again;

    (void)state;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (cpu % 3 != 2)
            CPU_SET(cpu, &cpus);
    assert_true(cpus_parse(cpus_format(&cpus, text), &again, why));
    assert_true(CPU_EQUAL(&cpus, &again));
}

static void no_bucket_moves_but_to_even_the_shares(void **state)
{
    static const char *const lists[] = {"5", "2-5", "2-6", "2-6", "3-6", "0-1023", "7,900,901"};
    uint16_t buckets[SPREAD_BUCKETS] = {0};

    (void)state;
    for (size_t step = 0; step < sizeof(lists) / sizeof(*lists); step++) {
        unsigned had[SPREAD_MAX_CPUS] = {0};
        unsigned has[SPREAD_MAX_CPUS] = {0};
        unsigned kept[SPREAD_MAX_CPUS] = {0};
        uint16_t before[SPREAD_BUCKETS];
        char why[ONWARD_MESSAGE_SIZE];
        cpu_set_t cpus;

        assert_true(cpus_parse(lists[step], &cpus, why));
        memcpy(before, buckets, sizeof(buckets));
        spread_deal(buckets, &cpus);
        for (unsigned i = 0; i < SPREAD_BUCKETS; i++) {
            had[before[i]]++;
            has[buckets[i]]++;
            kept[buckets[i]] += buckets[i] == before[i];
        }
        const unsigned share = SPREAD_BUCKETS / CPU_COUNT(&cpus);
        for (unsigned cpu = 0; cpu < SPREAD_MAX_CPUS; cpu++) {
            if (CPU_ISSET(cpu, &cpus))
                assert_in_range(has[cpu], share, share + 1);
            else
                assert_int_equal(has[cpu], 0);
            assert_int_equal(kept[cpu], had[cpu] < has[cpu] ? had[cpu] : has[cpu]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pairs_as_text),
        cmocka_unit_test(spreading_as_text),
        cmocka_unit_test(the_longest_list_fits),
        cmocka_unit_test(no_bucket_moves_but_to_even_the_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
