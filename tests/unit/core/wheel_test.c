/* SPDX-License-Identifier: MIT */
/* The wheel against an array of deadlines. */
#include "common/check.h"
#include "common/random.h"
#include "tcp/wheel.h"

enum {
    TICK = 1024,
    TIMERS = 64
};

static struct wheel wheel;
static struct timer timers[TIMERS];
static uint64_t model[TIMERS];

static void start(uint64_t now)
{
    wheel_init(&wheel, now);
    memset(timers, 0, sizeof(timers));
    for (size_t i = 0; i < TIMERS; i++)
        model[i] = NEVER;
}

static uint64_t earliest_deadline(void)
{
    uint64_t earliest = NEVER;
    for (size_t i = 0; i < TIMERS; i++)
        earliest = min_u64(earliest, model[i]);
    return earliest;
}

static void fire(uint64_t now)
{
    for (struct timer *timer; (timer = wheel_pop(&wheel, now));) {
        assert_true(model[timer - timers] <= now);
        model[timer - timers] = NEVER;
    }
    assert_true(earliest_deadline() > now - now % TICK);
    assert_true(wheel_next(&wheel) > now);
}

static void fires_never_early_and_under_a_tick_late(void **state)
{
    (void)state;
    struct random random = {1};
    for (unsigned bits = 12; bits < 63; bits++) {
        /* Just short of a carry through all the lower levels. */
        uint64_t now = (1ULL << bits) - random_magnitude(&random, 1, 4000);
        start(now);
        for (int step = 0; step < 10000; step++) {
            size_t i = random_between(&random, 0, TIMERS - 1);
            uint64_t span = random_magnitude(&random, 0, 1ULL << 40);
            if (random_percent(&random, 60)) {
                model[i] = random_percent(&random, 5) ? now - span % 64 : now + span;
                wheel_set(&wheel, &timers[i], model[i]);
            } else if (random_percent(&random, 30)) {
                model[i] = NEVER;
                wheel_cancel(&wheel, &timers[i]);
            } else {
                uint64_t next = wheel_next(&wheel);
                now =
                    next != NEVER && next > now && random_percent(&random, 70) ? next : now + span;
                fire(now);
            }
            if (earliest_deadline() == NEVER)
                assert_int_equal(wheel_next(&wheel), NEVER);
            else
                assert_true(wheel_next(&wheel) < earliest_deadline() + TICK ||
                            wheel_next(&wheel) <= now);
        }
    }
}

static void distant_timer_costs_a_wake_up_a_level_at_most(void **state)
{
    (void)state;
    for (unsigned bits = 1; bits < 64; bits++) {
        start(0);
        model[0] = (1ULL << bits) - 1 - (bits > 11 ? TICK : 0);
        wheel_set(&wheel, &timers[0], model[0]);
        unsigned wake_ups = 0;
        for (; model[0] != NEVER && wake_ups <= WHEEL_LEVELS; wake_ups++)
            fire(wheel_next(&wheel));
        assert_in_range(wake_ups, 1, WHEEL_LEVELS);
        assert_int_equal(wheel_next(&wheel), NEVER);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fires_never_early_and_under_a_tick_late),
        cmocka_unit_test(distant_timer_costs_a_wake_up_a_level_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
