/* SPDX-License-Identifier: MIT */
#include "guard/onward/maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>

int onward_read_bank(const struct parts *parts, const char *map, const struct edition *edition,
                     void *bank)
{
    const uint32_t in_force = edition_bank(edition);
    return bpf_map_lookup_elem(parts_map(parts, map), &in_force, bank);
}

int onward_switch_bank(const struct parts *parts, const char *map, struct edition *edition,
                       const void *bank)
{
    const int spare = edition_begin(edition);
    const int error =
        spare < 0 ? spare : bpf_map_update_elem(parts_map(parts, map), &spare, bank, BPF_ANY);

    if (!error)
        edition_commit(edition, 0);
    return error;
}

static struct tally *make_copies(unsigned count, unsigned *total)
{
    const int cpus = libbpf_num_possible_cpus();
    if (cpus <= 0) {
        errno = -cpus;
        return NULL;
    }
    *total = count * cpus;
    return calloc(*total, sizeof(struct tally));
}

int onward_sum_tallies(int map, uint32_t key, struct tally *sums, unsigned count)
{
    unsigned total;
    struct tally *copies = make_copies(count, &total);
    if (!copies)
        return -errno;

    const int error = bpf_map_lookup_elem(map, &key, copies);
    memset(sums, 0, count * sizeof(*sums));
    for (unsigned i = 0; i < total; i++) {
        sums[i % count].frames += copies[i].frames;
        sums[i % count].bytes += copies[i].bytes;
    }
    free(copies);
    return error;
}

int onward_clear_tallies(int map, uint32_t key, unsigned count)
{
    unsigned total;
    struct tally *zeros = make_copies(count, &total);
    if (!zeros)
        return -errno;

    const int error = bpf_map_update_elem(map, &key, zeros, BPF_ANY);
    free(zeros);
    return error;
}
