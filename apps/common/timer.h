/* SPDX-License-Identifier: MIT */
/*
 * Timers of equal length expire in the order in which they were set. So one list for each length
 * sets, cancels and finds the next in constant time, and never needs a periodic tick.
 */
#ifndef COMMON_TIMER_H
#define COMMON_TIMER_H

#include <stddef.h>

#include "common/clock.h"

/* All zero while it is not set. */
struct timer {
    struct timer *next;
    struct timer *previous;
    int64_t deadline;
};

struct timer_queue {
    struct timer ends; /* joins the last timer to the first, and never expires */
    int64_t length;
};

static inline void timer_queue_init(struct timer_queue *queue, int64_t length)
{
    queue->ends = (struct timer){&queue->ends, &queue->ends, NEVER};
    queue->length = length;
}

static inline void timer_cancel(struct timer *timer)
{
    if (!timer->next)
        return;
    timer->next->previous = timer->previous;
    timer->previous->next = timer->next;
    *timer = (struct timer){0};
}

/* Also moves a timer that is set, on this queue or another. */
static inline void timer_set(struct timer_queue *queue, struct timer *timer, int64_t now)
{
    timer_cancel(timer);
    *timer = (struct timer){&queue->ends, queue->ends.previous, now + queue->length};
    timer->previous->next = timer;
    queue->ends.previous = timer;
}

static inline int64_t timer_queue_deadline(const struct timer_queue *queue)
{
    return queue->ends.next->deadline;
}

/* Cancels and returns the first timer that is due by then, or NULL. */
static inline struct timer *timer_take_due(struct timer_queue *queue, int64_t now)
{
    struct timer *first = queue->ends.next;
    if (first == &queue->ends || first->deadline > now)
        return NULL;
    queue->ends.next = first->next;
    first->next->previous = &queue->ends;
    *first = (struct timer){0};
    return first;
}

#endif
