/* SPDX-License-Identifier: MIT */
/* Timers, the load's schedule and its histogram. */
#include "check.h"

#include "common/timer.h"
#include "load/histogram.h"
#include "load/schedule.h"

static void timers_expire_in_order(void **state)
{
    (void)state;
    struct timer_queue queue;
    struct timer timers[3] = {0};
    timer_queue_init(&queue, 100);
    for (int i = 0; i < 3; i++)
        timer_set(&queue, &timers[i], i);
    timer_set(&queue, &timers[0], 10);
    timer_cancel(&timers[1]);

    assert_int_equal(timer_queue_deadline(&queue), 102);
    assert_null(timer_take_due(&queue, 101));
    assert_ptr_equal(timer_take_due(&queue, 102), &timers[2]);
    assert_ptr_equal(timer_take_due(&queue, NEVER), &timers[0]);
    assert_null(timer_take_due(&queue, NEVER));
    assert_int_equal(timeout_until(timer_queue_deadline(&queue), 0, MICROSECOND), -1);
    assert_int_equal(timeout_until(1001, 0, MICROSECOND), 2);
    assert_int_equal(timeout_until(5, 9, MICROSECOND), 0);
}

static void a_fixed_rate_does_not_wait_for_the_server(void **state)
{
    (void)state;
    struct settings settings = {.stack.cores = 2, .duration = SECOND, .rate = 1000};
    struct schedule schedule;
    schedule_init(&schedule, &settings, 1, 7);
    assert_int_equal(schedule_next(&schedule, 0), 7 + MILLISECOND);
    schedule.taken = 3;
    assert_int_equal(schedule_next(&schedule, SECOND), 7 + 7 * MILLISECOND);
    assert_int_equal(schedule_missed(&schedule), 497);
    schedule.taken = 500;
    assert_int_equal(schedule_next(&schedule, 0), NEVER);
    assert_int_equal(schedule_missed(&schedule), 0);
}

static void a_closed_loop_ends_with_its_quota(void **state)
{
    (void)state;
    struct settings settings = {.stack.cores = 3, .requests = 10};
    uint64_t total = 0;
    for (unsigned worker = 0; worker < 3; worker++) {
        struct schedule schedule;
        schedule_init(&schedule, &settings, worker, 0);
        while (schedule_next(&schedule, 5) == 5)
            schedule.taken++;
        total += schedule.taken;
    }
    assert_int_equal(total, 10);
}

static void quantiles_err_high_by_under_one_percent(void **state)
{
    (void)state;
    static struct histogram histogram;
    for (uint64_t value = 1; value < UINT64_MAX / 2; value += value / 7 + 1) {
        memset(&histogram, 0, sizeof(histogram));
        histogram_record(&histogram, value);
        assert_int_equal(histogram_quantile(&histogram, 500000), value);
        histogram_record(&histogram, UINT64_MAX);
        assert_in_range(histogram_quantile(&histogram, 500000), value, value + value / 128);
        assert_int_equal(histogram_quantile(&histogram, 500001), UINT64_MAX);
    }
}

static void histograms_merge(void **state)
{
    (void)state;
    static struct histogram total;
    static struct histogram parts[3];
    for (uint64_t value = 1; value <= 100; value++)
        histogram_record(&parts[value % 2], value);
    for (int i = 0; i < 3; i++)
        histogram_merge(&total, &parts[i]);
    assert_int_equal(total.minimum, 1);
    assert_int_equal(total.maximum, 100);
    assert_int_equal((uint64_t)total.sum, 5050);
    assert_int_equal(histogram_quantile(&total, 500000), 50);
    assert_int_equal(histogram_quantile(&total, 990000), 99);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_expire_in_order),
        cmocka_unit_test(a_fixed_rate_does_not_wait_for_the_server),
        cmocka_unit_test(a_closed_loop_ends_with_its_quota),
        cmocka_unit_test(quantiles_err_high_by_under_one_percent),
        cmocka_unit_test(histograms_merge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
