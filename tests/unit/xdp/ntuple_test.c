/* SPDX-License-Identifier: MIT */
/* host/ntuple.h against a model of the drivers. No rule reaches the kernel. */
#include "host/ntuple.h"
#include "model_nic.h"

#include <arpa/inet.h>
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    LOOPBACK = 1,
    LAST = MODEL_NIC_RULES - 1,
};

static char scratch[] = "/tmp/pillion-ntuple-XXXXXX";
static char lists[64];
static struct model_nic *nic;
static struct ntuple first;
static struct ntuple second;

static void start(struct ntuple *program)
{
    assert_int_equal(ntuple_open(program, LOOPBACK, lists), 0);
}

static void kill_program(const struct ntuple *program)
{
    close(program->list);
    close(program->directory);
    close(program->socket);
}

static unsigned rule_count(void)
{
    unsigned count = 0;
    for (int i = 0; i < MODEL_NIC_RULES; i++)
        count += nic->rules[i].flow_type != 0;
    return count;
}

static void set_by_hand(uint32_t location, uint16_t port, uint64_t queue)
{
    struct ethtool_rx_flow_spec *rule = &nic->rules[location];
    memset(rule, 0, sizeof(*rule));
    rule->flow_type = TCP_V4_FLOW;
    rule->location = location;
    rule->ring_cookie = queue;
    rule->h_u.tcp_ip4_spec.pdst = htons(port);
    rule->m_u.tcp_ip4_spec.pdst = UINT16_MAX;
}

/* The directory can be removed only if no list is left in it. */
static int clean_up(void **state)
{
    (void)state;
    *nic = (struct model_nic){.administrator = geteuid()};
    return rmdir(lists) == 0 || errno == ENOENT ? 0 : -1;
}

static void rules_come_and_go(void **state)
{
    (void)state;
    for (nic->driver = LIKE_I40E; nic->driver <= PICKS_LOCATIONS; nic->driver += PICKS_LOCATIONS) {
        start(&first);
        for (int twice = 0; twice < 2; twice++) {
            assert_int_equal(ntuple_direct(&first, 4, 80, 2, 2), 0);
            assert_int_equal(ntuple_direct(&first, 6, 81, 2, 2), 0);
        }
        assert_int_equal(rule_count(), 2);
        const struct ethtool_rx_flow_spec *v6 =
            &nic->rules[nic->driver == LIKE_I40E ? LAST - 1 : 1];
        assert_int_equal(v6->flow_type, TCP_V6_FLOW);
        assert_int_equal(ntohs(v6->h_u.tcp_ip6_spec.pdst), 81);
        assert_int_equal(v6->m_u.tcp_ip6_spec.pdst, UINT16_MAX);
        assert_int_equal(v6->ring_cookie, 3);

        ntuple_release(&first, 6, 80);
        assert_int_equal(rule_count(), 2);
        ntuple_release(&first, 6, 81);
        assert_int_equal(v6->flow_type, 0);
        ntuple_close(&first);
        assert_int_equal(rule_count(), 0);
    }
}

static void other_peoples_rules_stay_as_they_are(void **state)
{
    (void)state;
    set_by_hand(LAST, 80, 2);
    set_by_hand(LAST - 1, 81, 5);
    set_by_hand(LAST - 3, 82, RX_CLS_FLOW_DISC);
    const struct model_nic before = *nic;

    start(&first);
    assert_int_equal(ntuple_direct(&first, 4, 80, 2, 2), 0);
    assert_int_equal(ntuple_direct(&first, 4, 81, 2, 2), -EEXIST);
    assert_int_equal(ntuple_direct(&first, 4, 82, 2, 2), -EEXIST);
    assert_int_equal(ntuple_direct(&first, 4, 83, 2, 2), 0);
    assert_int_equal(ntuple_direct(&first, 4, 84, 2, 2), 0);
    assert_int_equal(rule_count(), 5);
    ntuple_close(&first);
    assert_int_equal(rule_count(), 3);
    assert_memory_equal(&nic->rules[LAST - 1], &before.rules[LAST - 1], 2 * sizeof(*nic->rules));
    assert_memory_equal(&nic->rules[LAST - 3], &before.rules[LAST - 3], sizeof(*nic->rules));
}

static void a_rule_that_was_replaced_is_no_longer_ours(void **state)
{
    (void)state;
    start(&first);
    for (uint16_t port = 80; port < 83; port++)
        assert_int_equal(ntuple_direct(&first, 4, port, 2, 1), 0);
    set_by_hand(LAST, 80, 3);
    set_by_hand(LAST - 1, 22, 2);
    nic->rules[LAST - 2].m_u.tcp_ip4_spec.ip4dst = UINT32_MAX;
    ntuple_close(&first);
    assert_int_equal(rule_count(), 3);
}

static void only_a_dead_programs_rules_are_cleared(void **state)
{
    (void)state;
    start(&first);
    assert_int_equal(ntuple_direct(&first, 4, 80, 0, 1), 0);
    assert_int_equal(ntuple_direct(&first, 4, 81, 0, 1), 0);
    start(&second);
    assert_int_equal(ntuple_direct(&second, 4, 80, 1, 1), -EEXIST);
    assert_int_equal(rule_count(), 2);

    kill_program(&first);
    assert_int_equal(ntuple_direct(&second, 4, 80, 1, 1), 0);
    assert_int_equal(rule_count(), 1);
    kill_program(&second);
    start(&first);
    assert_int_equal(rule_count(), 0);
    ntuple_close(&first);
}

static void what_cannot_be_removed_is_left_to_the_next(void **state)
{
    (void)state;
    start(&first);
    assert_int_equal(ntuple_direct(&first, 4, 80, 0, 1), 0);
    nic->denies_changes = true;
    assert_int_equal(ntuple_direct(&first, 4, 81, 0, 1), -EPERM);
    ntuple_close(&first);
    assert_int_equal(first.count, 1);
    assert_int_equal(first.rules[0].location, LAST);

    nic->denies_changes = false;
    start(&second);
    assert_int_equal(rule_count(), 0);
    ntuple_close(&second);
}

static void lists_that_others_could_write_are_not_believed(void **state)
{
    (void)state;
    start(&first);
    assert_int_equal(ntuple_direct(&first, 4, 80, 0, 1), 0);
    kill_program(&first);
    assert_int_equal(chmod(lists, 0777), 0);
    start(&second);
    assert_int_equal(ntuple_direct(&second, 4, 81, 0, 1), 0);
    assert_int_equal(rule_count(), 2);
    ntuple_close(&second);
    assert_int_equal(rule_count(), 1);

    assert_int_equal(chmod(lists, 0700), 0);
    start(&second);
    ntuple_close(&second);
}

static void refusals_are_passed_on(void **state)
{
    (void)state;
    nic->driver = LIKE_VETH;
    assert_int_equal(ntuple_open(&first, LOOPBACK, lists), -EOPNOTSUPP);
    nic->driver = LIKE_IGB;
    start(&first);
    assert_int_equal(ntuple_direct(&first, 4, 80, 0, 1), -EINVAL);
    nic->driver = LIKE_I40E;
    for (int port = 1; port <= MODEL_NIC_RULES; port++)
        assert_int_equal(ntuple_direct(&first, 4, port, 0, 1), 0);
    assert_int_equal(ntuple_direct(&first, 4, 80, 0, 1), -ENOSPC);
    assert_int_equal(rule_count(), MODEL_NIC_RULES);
    ntuple_close(&first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(rules_come_and_go, clean_up),
        cmocka_unit_test_teardown(other_peoples_rules_stay_as_they_are, clean_up),
        cmocka_unit_test_teardown(a_rule_that_was_replaced_is_no_longer_ours, clean_up),
        cmocka_unit_test_teardown(only_a_dead_programs_rules_are_cleared, clean_up),
        cmocka_unit_test_teardown(what_cannot_be_removed_is_left_to_the_next, clean_up),
        cmocka_unit_test_teardown(lists_that_others_could_write_are_not_believed, clean_up),
        cmocka_unit_test_teardown(refusals_are_passed_on, clean_up),
    };
    char table[64];

    if (!mkdtemp(scratch))
        return 1;
    snprintf(table, sizeof(table), "%s/table", scratch);
    snprintf(lists, sizeof(lists), "%s/lists", scratch);
    setenv("MODEL_NIC", table, true);
    nic = model_nic();
    unlink(table);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(scratch);
    return failures;
}
