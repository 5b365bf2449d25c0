/* SPDX-License-Identifier: MIT */
#include "io/budget.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define MIB ((size_t)1 << 20)

static void ample_memory_gives_the_full_number(void **state)
{
    (void)state;
    struct budget budget = budget_divide(&(struct budget_need){XSK_SMALL_FRAME, 1, 1, 1}, 12 * MIB);
    assert_int_equal(budget.frames.per_queue, 2048);
    assert_int_equal(budget.frames.for_sending, 1024);
    assert_int_equal(budget.bytes, 6 * MIB);
    assert_int_equal(budget.wanted, 6 * MIB);
}

static void check(const struct budget_need *need, size_t left)
{
    struct budget budget = budget_divide(need, left);
    const struct xsk_frames *frames = &budget.frames;
    size_t least = (size_t)(need->senders + need->queues) * XSK_MIN_FRAMES * need->frame_size;

    assert_in_range(frames->for_sending, XSK_MIN_FRAMES, XSK_MAX_TX_FRAMES);
    assert_true(frames->per_queue >= XSK_MIN_FRAMES);
    assert_int_equal(frames->for_sending * frames->size % 4096, 0);
    assert_int_equal(frames->per_queue * frames->size % 4096, 0);
    assert_int_equal(budget.bytes, ((size_t)need->senders * frames->for_sending +
                                    (size_t)need->queues * frames->per_queue) *
                                       need->frame_size);
    assert_true(budget.bytes <= left / 2 || budget.bytes == least);
    assert_true(budget.bytes >= left / 3 || budget.bytes == budget.wanted);
}

static void a_program_takes_nearly_half_or_its_minimum(void **state)
{
    (void)state;
    for (uint32_t size = XSK_SMALL_FRAME; size <= XSK_LARGE_FRAME; size *= 2)
        for (unsigned queues = 1; queues <= 40; queues++)
            for (unsigned workers = 1; workers <= queues; workers++)
                for (size_t left = 0; left <= 64 * MIB; left += MIB / 2)
                    check(&(struct budget_need){size, workers, queues, (queues - 1) / workers + 1},
                          left);
}

static void two_programs_of_four_workers_fit_in_eight_mebibytes(void **state)
{
    (void)state;
    struct budget_need need = {XSK_LARGE_FRAME, 4, 4, 1};
    struct budget first = budget_divide(&need, 8 * MIB);
    struct budget second = budget_divide(&need, 8 * MIB - first.bytes);
    assert_true(first.bytes + second.bytes <= 8 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ample_memory_gives_the_full_number),
        cmocka_unit_test(a_program_takes_nearly_half_or_its_minimum),
        cmocka_unit_test(two_programs_of_four_workers_fit_in_eight_mebibytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
