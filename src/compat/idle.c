/* SPDX-License-Identifier: MIT */
/*
 * tcp_timeout. A read or a write only clears a counter, which sweeps over all connections raise, so
 * no call reads the clock.
 */
#include "context.h"

enum {
    SWEEPS_PER_TIMEOUT = 8,
    /* By then the ACK for the last write has usually come. */
    SWEEP_THAT_NOTES_BACKLOG = 2,
};

void idle_set_timeout(struct mtcp_context *context, int milliseconds)
{
    context->sweep_interval_us = milliseconds > 0 ? milliseconds * 1000LL / SWEEPS_PER_TIMEOUT : 0;
}

/* Falls whenever the peer acknowledges or sends bytes, which the program need not notice. */
static uint32_t backlog_of(const struct mtcp_context *context, int handle)
{
    return (uint32_t)pillion_get_option(context->worker, handle, PILLION_OPTION_UNACKNOWLEDGED) -
           (uint32_t)pillion_get_option(context->worker, handle, PILLION_OPTION_UNREAD);
}

static bool has_timed_out(const struct mtcp_context *context, struct socket *socket)
{
    unsigned sweeps = ++socket->quiet_sweeps;
    bool overdue = sweeps > SWEEPS_PER_TIMEOUT;
    if (socket->state == SOCKET_RESET || (sweeps != SWEEP_THAT_NOTES_BACKLOG && !overdue))
        return overdue;

    uint32_t before = socket->backlog;
    socket->backlog = backlog_of(context, socket->handle);
    if (overdue && socket->backlog != before)
        socket->quiet_sweeps = 1;
    return overdue && socket->backlog == before;
}

bool idle_sweep(struct mtcp_context *context, int64_t now_us)
{
    if (likely(now_us < context->next_sweep_us))
        return false;
    unsigned before = context->connection_count;
    context->next_sweep_us = now_us + context->sweep_interval_us;
    for (int id = 0; id < context->used; id++) {
        struct socket *socket = &context->sockets[id];
        if (is_connection(socket) && has_timed_out(context, socket))
            connection_note_error(context, socket, ETIMEDOUT);
    }
    return context->connection_count < before;
}
