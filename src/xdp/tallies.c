/* SPDX-License-Identifier: MIT */
#include "xdp/tallies.h"

#include "layout.h"
#include "xdp/quiet.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

int tallies_read(const struct parts *parts, struct tally tallies[LAYOUT_MAX_REASONS])
{
    memset(tallies, 0, REASON_COUNT * sizeof(*tallies));
    quiet_begin();
    const int cpus = libbpf_num_possible_cpus();
    quiet_end();
    if (cpus < 0)
        return cpus;
    struct tally *by_cpu = calloc(cpus, sizeof(*by_cpu));
    int error = by_cpu ? 0 : -ENOMEM;

    for (uint32_t reason = 0; reason < REASON_COUNT && !error; reason++) {
        error = bpf_map_lookup_elem(parts->descriptors[PART_COUNTERS], &reason, by_cpu);
        for (int cpu = 0; cpu < cpus && !error; cpu++) {
            tallies[reason].frames += by_cpu[cpu].frames;
            tallies[reason].bytes += by_cpu[cpu].bytes;
        }
    }
    free(by_cpu);
    return error;
}
