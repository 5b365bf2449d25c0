/* SPDX-License-Identifier: MIT */
/* What a connection does when a deadline passes. */
#include "tcp/connection.h"

#include <errno.h>

enum {
    /* RFC 9293 §3.8.3, R2: about 15 minutes from the shortest time-out. */
    MAX_UNANSWERED = 15,
    MAX_PROBE_BACKOFF = 10,
    MEMORY_RETRY = MILLISECONDS(20),
};

/* A closed connection that makes no progress for this long is reset (RFC 6429 §4). */
void connection_renew_orphan(struct tcp_stack *stack, struct tcp_connection *c)
{
    connection_set_timer(stack, c, TIMER_ORPHAN, SECONDS(60));
}

void connection_wait_for_memory(struct tcp_stack *stack, struct tcp_connection *c)
{
    stack->counters.sends_without_memory++;
    c->wants_room = true;
    if (!c->deadlines[TIMER_MEMORY])
        connection_set_timer(stack, c, TIMER_MEMORY, MEMORY_RETRY);
}

/* False if it is time to give up. */
static bool try_again(struct tcp_stack *stack, struct tcp_connection *c)
{
    if (c->unanswered++ >= (connection_is_opening(c) ? MAX_SYN_RETRIES : MAX_UNANSWERED))
        return false;

    if (connection_is_opening(c)) {
        stack->counters.retransmissions++;
        rtt_back_off(&c->rtt);
        c->syn_due = true;
    } else if (c->flight.head) { /* RFC 6298 §5.4 to §5.6 */
        rtt_back_off(&c->rtt);
        recovery_on_timeout(stack, c);
        connection_set_timer(stack, c, TIMER_RETRANSMIT, c->rtt.timeout);
    } else { /* RFC 9293 §3.8.6.1 */
        c->probe_backoff += c->probe_backoff < MAX_PROBE_BACKOFF;
        c->probe_due = true;
    }
    connection_wants_output(stack, c);
    return true;
}

static bool take_if_due(const struct tcp_stack *stack, struct tcp_connection *c,
                        enum connection_timer which)
{
    if (!c->deadlines[which] || c->deadlines[which] > stack->now)
        return false;
    c->deadlines[which] = 0;
    return true;
}

void connection_timeout(struct tcp_stack *stack, struct tcp_connection *c)
{
    if (take_if_due(stack, c, TIMER_ORPHAN) ||
        (take_if_due(stack, c, TIMER_RETRANSMIT) && !try_again(stack, c))) {
        stack->counters.connections_timed_out++;
        connection_give_up(stack, c, ETIMEDOUT);
        return;
    }
    if (take_if_due(stack, c, TIMER_ACK)) {
        stack->counters.delayed_acks++;
        connection_ack_now(stack, c);
    }
    if (take_if_due(stack, c, TIMER_MEMORY)) {
        connection_wants_output(stack, c);
        send_room_grew(stack, c);
    }

    uint64_t earliest = NEVER;
    for (int which = 0; which < TIMER_COUNT; which++)
        if (c->deadlines[which])
            earliest = min_u64(earliest, c->deadlines[which]);
    if (earliest != NEVER)
        wheel_set(&stack->wheel, &c->entry.timer, earliest);
}
