/* SPDX-License-Identifier: MIT */
/*
 * How many frames a program gets. They are locked memory, which the kernel limits for all of a
 * user's programs together. So each takes at most half of what is left, or else its minimum.
 */
#pragma once

#include "io/xsk.h"

/* A program's sockets, over all its workers. */
struct budget_need {
    uint32_t frame_size;
    unsigned senders;
    unsigned queues;
    unsigned queues_per_worker;
};

struct budget {
    struct xsk_frames frames;
    size_t bytes;  /* of those frames */
    size_t wanted; /* without a limit */
    size_t left;   /* of the limit, before them; less than `bytes` if they do not fit */
};

struct budget budget_divide(const struct budget_need *need, size_t left);

/* The same with what the kernel says is left, once a predecessor has had time to give it back. */
struct budget budget_plan(const struct budget_need *need);

/* How much, up to `most`, could be locked now. The AF_XDP socket must have no UMEM, and gets none.
 */
size_t budget_left(int socket, size_t most);
