/* SPDX-License-Identifier: MIT */
/*
 * A pinned thread for each worker. The main thread stays behind and takes the signals, so that no
 * worker is interrupted or has to write a report.
 */
#ifndef COMMON_CREW_H
#define COMMON_CREW_H

#include <pillion.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Orders only ever become stricter. */
enum crew_order {
    CREW_WORK,
    CREW_FINISH, /* take nothing new */
    CREW_QUIT,   /* return at once */
};

enum crew_event {
    CREW_DONE,          /* every thread has returned */
    CREW_STOP_SIGNAL,   /* SIGTERM or SIGINT */
    CREW_REPORT_SIGNAL, /* SIGUSR1 */
    CREW_DEADLINE,
};

typedef void crew_work_fn(void *context, unsigned index);

struct crew {
    struct pillion *stack;
    struct crew_member *members;
    crew_work_fn *work;
    void *context;
    unsigned size;
    unsigned started;
    unsigned returned;
    int signals;
    int returns; /* an eventfd that counts threads as they return */
    _Atomic enum crew_order order;
};

/* Holds the signals back. Call it before pillion_open, whose threads inherit that. */
bool crew_init(struct crew *crew, unsigned size);

/* On failure it logs why, and orders the threads that did start to quit. */
bool crew_start(struct crew *crew, struct pillion *stack, crew_work_fn *work, void *context);

/* Sleeps until something happens, or until the deadline on the monotonic clock. */
enum crew_event crew_wait(struct crew *crew, int64_t deadline);

/* Gives the order and wakes every worker. Any thread may call it. */
void crew_give_order(struct crew *crew, enum crew_order order);

static inline enum crew_order crew_order(const struct crew *crew)
{
    return atomic_load_explicit(&crew->order, memory_order_acquire);
}

/* Waits for the threads, and frees what crew_init took. */
void crew_dismiss(struct crew *crew);

/* From now on SIGTERM and SIGINT end the process with this status, even inside pillion_stop. */
void crew_exit_on_signal(int status);

#endif
