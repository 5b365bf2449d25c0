/* SPDX-License-Identifier: MIT */
#include "runtime/placement.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    MOST = 16
};

static cpu_set_t as_set(unsigned mask)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int cpu = 0; cpu < MOST; cpu++)
        if (mask & 1U << cpu)
            CPU_SET(cpu, &set);
    return set;
}

/* Sets of CPUs are masks. */
struct machine {
    unsigned allowed;
    unsigned first_queue;
    unsigned queue_count;
    unsigned interrupts[MOST];
    unsigned workers;
};

static void place(const struct machine *machine, int *cpus)
{
    cpu_set_t allowed = as_set(machine->allowed);
    struct queue_interrupt interrupts[MOST];
    for (unsigned i = 0; i < MOST; i++)
        interrupts[i] = (struct queue_interrupt){.cpus = as_set(machine->interrupts[i])};
    placement_choose(&(struct placement){&allowed, interrupts, machine->first_queue,
                                         machine->queue_count, machine->workers},
                     cpus);
}

static void workers_go_where_their_queues_interrupt(void **state)
{
    (void)state;
    static const struct {
        struct machine machine;
        int cpus[MOST];
    } cases[] = {
        {{0xff, 0, 3, {0x20, 0x01, 0x08}, 3}, {5, 0, 3}},
        /* Worker 0's is not allowed, and it must not take worker 1's instead. */
        {{0x03, 0, 2, {0x80, 0x01}, 2}, {1, 0}},
        /* All interrupt the same CPU. */
        {{0x07, 0, 3, {0x02, 0x02, 0x02}, 3}, {1, 0, 2}},
        /* A worker's second queue will do. */
        {{0x0f, 0, 4, {0x10, 0x01, 0x08, 0x02}, 2}, {3, 0}},
        /* One that may arrive on several leaves the choice to one that cannot. */
        {{0x0f, 0, 2, {0x0c, 0x04}, 2}, {3, 2}},
        /* With more workers than CPUs, the later ones still get theirs. */
        {{0x03, 0, 4, {0x02, 0x02, 0x01, 0x01}, 4}, {1, 1, 0, 0}},
        /* No interrupts, as on veth; and a second program there. */
        {{0x34, 0, 1, {0}, 4}, {2, 4, 5, 2}},
        {{0x0f, 2, 2, {0}, 2}, {2, 3}},
    };
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        int cpus[MOST] = {0};
        place(&cases[i].machine, cpus);
        assert_memory_equal(cpus, cases[i].cpus, sizeof(cpus));
    }
}

static unsigned draw(unsigned below)
{
    static uint64_t noise = 1;
    noise = noise * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(noise >> 33) % below;
}

static void no_cpu_has_two_workers_more_than_another(void **state)
{
    (void)state;
    for (int round = 0; round < 2000; round++) {
        struct machine machine = {1 + draw(255), draw(8), 1 + draw(MOST),
                                  .workers = 1 + draw(MOST)};
        for (unsigned i = 0; i < MOST; i++)
            machine.interrupts[i] = draw(2) ? 1U << draw(8) : draw(256);
        int cpus[MOST];
        unsigned load[MOST] = {0};
        place(&machine, cpus);
        for (unsigned i = 0; i < machine.workers; i++) {
            assert_true(machine.allowed & 1U << cpus[i]);
            load[cpus[i]]++;
        }
        unsigned even = machine.workers / (unsigned)__builtin_popcount(machine.allowed);
        for (int cpu = 0; cpu < MOST; cpu++)
            if (machine.allowed & 1U << cpu)
                assert_in_range(load[cpu], even, even + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workers_go_where_their_queues_interrupt),
        cmocka_unit_test(no_cpu_has_two_workers_more_than_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
