/* SPDX-License-Identifier: MIT */
#include "xdp/bans.h"

#include "xdp/boot_clock.h"
#include "xdp/parts.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

enum {
    BATCH_SIZE = 128,
    NS_PER_SECOND = 1000000000,
};

struct batch {
    struct ip_address addresses[BATCH_SIZE];
    struct ban bans[BATCH_SIZE];
    uint32_t count;
};

int bans_open(struct bans *bans, const struct parts *parts)
{
    const int summary = parts_map(parts, "ban_summary");

    /* While the program can still open files. */
    boot_clock_now();
    *bans = (struct bans){.map = parts_map(parts, "bans")};
    if (bans->map < 0 || summary < 0)
        return -ENOENT;
    void *mapped =
        mmap(NULL, sizeof(*bans->summary), PROT_READ | PROT_WRITE, MAP_SHARED, summary, 0);
    if (mapped == MAP_FAILED)
        return -errno;
    bans->summary = mapped;
    return 0;
}

void bans_close(struct bans *bans)
{
    if (bans->summary)
        munmap(bans->summary, sizeof(*bans->summary));
    bans->summary = NULL;
}

/* `*bucket` moves on through the hash table, and is 0 again after its end. */
static int read_batch(const struct bans *bans, uint32_t *bucket, struct batch *batch)
{
    uint32_t next = 0;

    *batch = (struct batch){.count = BATCH_SIZE};
    const int error = bpf_map_lookup_batch(bans->map, bucket, &next, batch->addresses, batch->bans,
                                           &batch->count, NULL);
    *bucket = error ? 0 : next;
    return error == -ENOENT ? 0 : error;
}

static void remove_expired(const struct bans *bans, const struct ip_address *address, uint64_t now)
{
    struct ban ban;

    /* Another thread may have renewed it since it was read. */
    if (bpf_map_lookup_and_delete_elem(bans->map, address, &ban) == 0 && ban.expires_ns > now)
        bpf_map_update_elem(bans->map, address, &ban, BPF_NOEXIST);
}

/* Removes the first batch of expired bans that it finds. False if there is none. */
static bool sweep(struct bans *bans, uint64_t now)
{
    /* No ban that is added later ends sooner. */
    uint64_t first_expiry = now + NS_PER_SECOND;
    const uint32_t start = bans->sweep_from;
    uint32_t bucket = start;
    struct batch batch;

    if (now < bans->sweep_after_ns)
        return false;
    for (int ends = 0; ends == 0 || (ends == 1 && bucket < start); ends += bucket == 0) {
        if (read_batch(bans, &bucket, &batch) != 0)
            return false;
        for (uint32_t i = 0; i < batch.count; i++) {
            const uint64_t expiry = batch.bans[i].expires_ns;
            if (expiry <= now)
                remove_expired(bans, &batch.addresses[i], now);
            first_expiry = expiry < first_expiry ? expiry : first_expiry;
        }
        if (first_expiry <= now) {
            bans->sweep_from = bucket;
            return true;
        }
    }
    bans->sweep_after_ns = first_expiry;
    return false;
}

static void announce(struct bans *bans, uint64_t expiry)
{
    _Atomic uint64_t *last = (_Atomic uint64_t *)&bans->summary->last_expiry_ns;
    uint64_t seen = *last;

    while (seen < expiry && !atomic_compare_exchange_weak(last, &seen, expiry))
        continue;
}

int bans_add(struct bans *bans, const struct ip_address *address, uint64_t duration_ns)
{
    const uint64_t now = boot_clock_now();
    struct ban ban;

    if (bpf_map_lookup_elem(bans->map, address, &ban) != 0 || ban.expires_ns <= now)
        ban = (struct ban){0};
    if (ban.expires_ns < now + duration_ns)
        ban.expires_ns = now + duration_ns;
    announce(bans, ban.expires_ns);

    int error = bpf_map_update_elem(bans->map, address, &ban, BPF_ANY);
    while (error == -E2BIG && sweep(bans, now))
        error = bpf_map_update_elem(bans->map, address, &ban, BPF_ANY);
    /* Another thread's sweep may have left ours nothing to find. */
    if (error == -E2BIG)
        error = bpf_map_update_elem(bans->map, address, &ban, BPF_ANY);
    return error == -E2BIG ? -ENOSPC : error;
}

int bans_remove(const struct bans *bans, const struct ip_address *address)
{
    struct ban ban = {0};
    const int error = bpf_map_lookup_and_delete_elem(bans->map, address, &ban);
    return !error && ban.expires_ns <= boot_clock_now() ? -ENOENT : error;
}

int bans_read(const struct bans *bans, struct banned_source sources[MAX_BANS])
{
    const uint64_t now = boot_clock_now();
    uint32_t bucket = 0;
    struct batch batch;
    int count = 0;

    do {
        const int error = read_batch(bans, &bucket, &batch);
        if (error)
            return error;
        for (uint32_t i = 0; i < batch.count && count < MAX_BANS; i++)
            if (batch.bans[i].expires_ns > now)
                sources[count++] = (struct banned_source){batch.addresses[i], batch.bans[i]};
    } while (bucket);
    return count;
}
