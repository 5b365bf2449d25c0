/* SPDX-License-Identifier: MIT */
/*
 * Running the stack. mTCP has a thread for that; here it is done by waits, by calls that block, and
 * by calls that a program repeats in vain. Pillion's set 0 is for the last two.
 */
#include "context.h"

enum {
    BATCH = 16
};

int context_wait(struct mtcp_context *context, int set, struct pillion_event *events, int capacity,
                 int64_t deadline_us)
{
    bool sweeps = context->sweep_interval_us > 0 && context->connection_count > 0;
    int64_t now = sweeps || deadline_us > 0 ? clock_us() : 0;
    if (sweeps && unlikely(idle_sweep(context, now)))
        deadline_us = 0;
    if (sweeps && (deadline_us < 0 || deadline_us > context->next_sweep_us))
        deadline_us = context->next_sweep_us;
    int64_t timeout_us = deadline_us > now ? deadline_us - now : 0;

    if (unlikely(++context->round == 0))
        context->round = 1;
    int saved_errno = errno;
    int count =
        pillion_wait_in(context->worker, set, events, capacity, deadline_us < 0 ? -1 : timeout_us);
    errno = saved_errno;
    return count == -EINTR ? 0 : count;
}

void context_drive(struct mtcp_context *context)
{
    struct pillion_event events[BATCH];
    context_wait(context, 0, events, BATCH, 0);
}

/* One EAGAIN ends an event's handling, and must stay cheap. A second means that no wait follows. */
bool socket_balk(struct mtcp_context *context, struct socket *socket)
{
    bool polls = socket->balked_round == context->round;
    if (polls)
        context_drive(context);
    socket->balked_round = context->round;
    return polls;
}

/* By edge, so that it troubles no later wait in set 0. Its own set gets it back at its next wait.
 */
static void borrow(struct mtcp_context *context, struct socket *socket, uint32_t events)
{
    pillion_watch(context->worker, socket->handle, events | PILLION_EDGE, id_of(context, socket));
    socket->watched = 0;
    if (socket->epoll)
        socket_rewatch(context, socket);
}

/* 1 if the borrowed socket had an event or failed, 0 if not, or a negative errno. */
static int look_for(struct mtcp_context *context, struct socket *socket, int64_t deadline_us)
{
    struct pillion_event events[BATCH];
    for (int count = BATCH; count == BATCH; deadline_us = 0) {
        count = context_wait(context, 0, events, BATCH, deadline_us);
        if (count < 0 || socket->state == SOCKET_FAILED)
            return count < 0 ? count : 1;
        for (int i = 0; i < count; i++) {
            if (events[i].handle == socket->handle) {
                connection_note_events(context, socket, events[i].events);
                return 1;
            }
        }
    }
    return 0;
}

int socket_await(struct mtcp_context *context, struct socket *socket, uint32_t events)
{
    int found = 0;
    if (socket->state == SOCKET_FAILED)
        return 0;
    borrow(context, socket, events);
    while (found == 0)
        found = atomic_load(&exit_is_forced) ? -EINTR : look_for(context, socket, -1);
    return found < 0 ? fail(-found) : 0;
}

void socket_check_handshake(struct mtcp_context *context, struct socket *socket)
{
    borrow(context, socket, PILLION_WRITABLE);
    look_for(context, socket, 0);
}
