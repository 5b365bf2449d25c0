/* SPDX-License-Identifier: MIT */
#include "runtime/placement.h"

static int take_first_of(cpu_set_t *vacant, const cpu_set_t *wanted, int start)
{
    for (int i = 0; i < CPU_SETSIZE; i++) {
        int cpu = (start + i) % CPU_SETSIZE;
        if (CPU_ISSET(cpu, vacant) && CPU_ISSET(cpu, wanted)) {
            CPU_CLR(cpu, vacant);
            return cpu;
        }
    }
    return -1;
}

/* Programs with different queues start at different CPUs, even where interrupts say nothing. */
static int starting_cpu(const struct placement *placement)
{
    unsigned skip = placement->first_queue % (unsigned)CPU_COUNT(placement->allowed);
    int cpu = 0;
    while (!CPU_ISSET(cpu, placement->allowed) || skip-- > 0)
        cpu++;
    return cpu;
}

static unsigned workers_left(const struct placement *placement, const int *cpus)
{
    unsigned left = 0;
    for (unsigned i = 0; i < placement->workers; i++)
        left += cpus[i] < 0;
    return left;
}

/* One more worker for each CPU. A worker whose interrupt has a single CPU chooses first. */
static void place_one_round(const struct placement *placement, int *cpus)
{
    cpu_set_t vacant = *placement->allowed;
    int start = starting_cpu(placement);

    for (int single = 1; single >= 0; single--) {
        for (unsigned queue = 0; queue < placement->queue_count; queue++) {
            const cpu_set_t *wanted = &placement->interrupts[queue].cpus;
            int *cpu = &cpus[queue % placement->workers];
            if (*cpu < 0 && (CPU_COUNT(wanted) == 1) == single)
                *cpu = take_first_of(&vacant, wanted, start);
        }
    }
    for (unsigned i = 0; i < placement->workers; i++)
        if (cpus[i] < 0)
            cpus[i] = take_first_of(&vacant, placement->allowed, start);
}

void placement_choose(const struct placement *placement, int *cpus)
{
    for (unsigned i = 0; i < placement->workers; i++)
        cpus[i] = -1;
    while (workers_left(placement, cpus) > 0)
        place_one_round(placement, cpus);
}
