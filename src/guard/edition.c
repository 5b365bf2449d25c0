/* SPDX-License-Identifier: MIT */
#include "guard/edition.h"

#include "xdp/boot_clock.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/membarrier.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LOCK_PAUSE_US = 5000,
    LOCK_TRIES = 12000,
    LONGER_THAN_A_FRAME_US = 100000,
};

static const uint32_t only = 0;

static int map_of(const struct parts *parts, const char *stage, const char *what)
{
    char name[BPF_OBJ_NAME_LEN];
    snprintf(name, sizeof(name), "%s_%s", stage, what);
    return parts_map(parts, name);
}

int edition_open(struct edition *edition, const struct parts *parts, const char *stage)
{
    const int map = map_of(parts, stage, "edition");

    *edition = (struct edition){.lock_map = map_of(parts, stage, "lock"), .token = {-1, -1}};
    if (map < 0 || edition->lock_map < 0)
        return -ENOENT;
    void *word = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
    if (word == MAP_FAILED)
        return -errno;
    edition->word = word;
    return 0;
}

void edition_close(struct edition *edition)
{
    edition_unlock(edition);
    if (edition->word)
        munmap((void *)edition->word, sizeof(uint64_t));
    edition->word = NULL;
}

int edition_lock(struct edition *edition)
{
    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, edition->token) != 0)
        return -errno;
    const uint64_t token = edition->token[0];
    int error = bpf_map_update_elem(edition->lock_map, &only, &token, BPF_NOEXIST);
    for (int tries = 0; tries < LOCK_TRIES && error == -EEXIST; tries++) {
        usleep(LOCK_PAUSE_US);
        error = bpf_map_update_elem(edition->lock_map, &only, &token, BPF_NOEXIST);
    }
    if (error)
        edition_unlock(edition);
    return error == -EEXIST ? -ETIMEDOUT : error;
}

void edition_unlock(struct edition *edition)
{
    for (int end = 0; end < 2; end++) {
        if (edition->token[end] >= 0)
            close(edition->token[end]);
        edition->token[end] = -1;
    }
}

unsigned edition_bank(const struct edition *edition)
{
    return edition_bank_at(*edition->word, boot_clock_now());
}

uint64_t edition_trial_left_ns(const struct edition *edition)
{
    const uint64_t end = edition_trial_end(*edition->word);
    const uint64_t now = boot_clock_now();
    return end > now ? end - now : 0;
}

void edition_await_frames(void)
{
    /* This is an RCU grace period. A kernel with nohz_full CPUs refuses it. */
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0)
        usleep(LONGER_THAN_A_FRAME_US);
}

int edition_begin(struct edition *edition)
{
    if (edition_trial_left_ns(edition))
        return -EBUSY;
    const unsigned bank = edition_bank(edition);
    *edition->word = bank;
    edition_await_frames();
    return !bank;
}

void edition_commit(struct edition *edition, uint64_t trial_ns)
{
    const uint64_t end = trial_ns ? edition_trial_end(boot_clock_now() + trial_ns) : 0;
    *edition->word = end | !edition_bank(edition);
}

int edition_end_trial(struct edition *edition, bool keep)
{
    const uint64_t word = *edition->word;

    if (!edition_trial_end(word))
        return -ENOENT;
    if (!edition_trial_left_ns(edition))
        return -ETIME;
    *edition->word = (word & 1) ^ !keep;
    return 0;
}

const char *edition_explain(int error)
{
    switch (error) {
    case -ETIMEDOUT:
        return "another command has been editing for a minute, and may be suspended; let it "
               "continue, or kill it";
    case -EBUSY:
        return "an earlier change awaits confirmation; run 'pillion confirm' or 'pillion rollback' "
               "first";
    case -ETIME:
        return "the change was not confirmed in time, and has been rolled back; make it again";
    default:
        return strerror(-error);
    }
}
