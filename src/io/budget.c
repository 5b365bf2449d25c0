/* SPDX-License-Identifier: MIT */
#include "io/budget.h"

#include "io/xsk_rings.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Frames come in sixty-fourths of the full number, which always fill whole pages of 4 KiB. */
    PARTS = 64,
    /* Memory that stays locked for longer is taken to be a running program's. */
    PREDECESSOR_PAUSES = 60,
};

static uint32_t full_frames_per_queue(const struct budget_need *need)
{
    if (need->queues_per_worker == 1 && need->frame_size == XSK_SMALL_FRAME)
        return 2048;
    return need->queues_per_worker <= 4 ? 1024 : 512;
}

static void take_parts(struct budget *budget, const struct budget_need *need, uint32_t parts)
{
    struct xsk_frames *frames = &budget->frames;
    frames->size = need->frame_size;
    frames->for_sending = max_u32(XSK_MAX_TX_FRAMES / PARTS * parts, XSK_MIN_FRAMES);
    frames->per_queue = max_u32(full_frames_per_queue(need) / PARTS * parts, XSK_MIN_FRAMES);
    budget->bytes = frames->size * ((size_t)need->senders * frames->for_sending +
                                    (size_t)need->queues * frames->per_queue);
}

struct budget budget_divide(const struct budget_need *need, size_t left)
{
    struct budget budget = {.left = left};
    take_parts(&budget, need, PARTS);
    budget.wanted = budget.bytes;
    for (uint32_t parts = PARTS - 1; parts > 0 && budget.bytes > left / 2; parts--)
        take_parts(&budget, need, parts);
    return budget;
}

/*
 * Nothing tells a user's total, or whether CAP_IPC_LOCK counts in this namespace. But the kernel
 * checks the limit before it pins a page, so with pages that cannot be pinned the error tells.
 */
size_t budget_left(int socket, size_t most)
{
    size_t page = (size_t)getpagesize();
    size_t fits = 0;
    size_t too_many = (most + page - 1) / page + 1;
    size_t length = too_many * page;
    void *nowhere = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (nowhere == MAP_FAILED)
        return most;
    for (size_t pages = too_many - 1; pages > fits; pages = (fits + too_many) / 2) {
        if (xsk_register_umem(socket, nowhere, pages * page, XSK_SMALL_FRAME, false) == -ENOBUFS)
            too_many = pages;
        else
            fits = pages;
    }
    munmap(nowhere, length);
    return min_u64(fits * page, most);
}

struct budget budget_plan(const struct budget_need *need)
{
    struct budget budget = budget_divide(need, SIZE_MAX);
    /* Without one, the workers' own sockets fail too, and say why. */
    int probe = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return budget;

    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    size_t page = (size_t)getpagesize();
    size_t ample = 2 * budget.wanted;
    size_t best = min_u64(ample, limit.rlim_cur / page * page);
    for (unsigned pauses = 0;; pauses++) {
        budget = budget_divide(need, budget_left(probe, ample));
        bool fits = budget.bytes <= budget.left;
        if (budget.left >= best || pauses >= (fits ? PREDECESSOR_PAUSES : XSK_BUSY_RETRIES))
            break;
        usleep(XSK_BUSY_PAUSE_US);
    }
    close(probe);
    return budget;
}
