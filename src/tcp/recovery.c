/* SPDX-License-Identifier: MIT */
/*
 * Loss detection and recovery by NewReno (RFC 6582). Instead of inflating the window, each
 * duplicate ACK takes one segment out of the pipe, which also gives limited transmit (RFC 3042).
 */
#include "tcp/connection.h"

enum {
    DUPLICATE_ACK_THRESHOLD = 3
}; /* RFC 5681 §3.2 */

static void retransmit_first(struct tcp_connection *c)
{
    flight_mark_lost(&c->flight, c->flight.head);
    c->retransmit_now = true;
}

/* The first segment in flight is the hole, so it cannot be among those delivered. */
static void set_delivered(struct tcp_connection *c, uint32_t bytes)
{
    uint32_t beyond_hole = connection_in_flight(c) - sent_span(c->flight.head);
    c->flight.delivered_bytes = min_u32(bytes, beyond_hole);
}

void recovery_on_duplicate_ack(struct tcp_stack *stack, struct tcp_connection *c)
{
    /* RFC 6582 §3.2 step 2: after a time-out, duplicates say nothing about loss. */
    if (c->recovery == RECOVERY_TIMEOUT || c->recovery == RECOVERY_SETTLING)
        return;
    set_delivered(c, c->flight.delivered_bytes + c->mss);
    if (c->recovery == RECOVERY_FAST || ++c->duplicate_acks < DUPLICATE_ACK_THRESHOLD)
        return;

    stack->counters.fast_recoveries++;
    c->recovery = RECOVERY_FAST;
    c->recover = c->snd_nxt;
    congestion_on_loss(&c->congestion, c->mss, connection_in_flight(c));
    send_room_shrank(c);
    retransmit_first(c);
}

/* RFC 6582 §3.2 step 3 */
static void continue_fast_recovery(struct tcp_connection *c, uint32_t acked)
{
    if (seq_before(c->snd_una, c->recover)) {
        uint32_t already_counted = acked - min_u32(acked, c->mss);
        uint32_t delivered = c->flight.delivered_bytes;
        set_delivered(c, delivered - min_u32(delivered, already_counted));
        retransmit_first(c);
        return;
    }
    c->recovery = RECOVERY_NONE;
    c->flight.delivered_bytes = 0;
    congestion_on_recovered(&c->congestion, c->mss, connection_in_flight(c));
}

void recovery_on_new_ack(struct tcp_connection *c, uint32_t acked)
{
    /* RFC 7661 §4.3: a window that was not filled has not been shown to be safe. */
    bool was_limited = seq_before(c->snd_una - acked, c->limited_until);
    if (!was_limited)
        c->limited_until = c->snd_una;
    c->duplicate_acks = 0;

    if (unlikely(c->recovery == RECOVERY_FAST)) {
        continue_fast_recovery(c, acked);
        return;
    }
    if (unlikely(c->recovery != RECOVERY_NONE)) {
        /* RFC 3465 §2.3: one ACK may now cover much that arrived long ago. */
        if (c->recovery == RECOVERY_TIMEOUT)
            acked = min_u32(acked, c->mss);
        if (!seq_before(c->snd_una, c->recover))
            c->recovery = c->snd_una == c->recover ? RECOVERY_SETTLING : RECOVERY_NONE;
    }
    c->flight.delivered_bytes = 0;
    if (was_limited)
        congestion_on_ack(&c->congestion, c->mss, acked);
}

/* RFC 5681 §3.1, RFC 6582 §3.2 step 4 */
void recovery_on_timeout(struct tcp_stack *stack, struct tcp_connection *c)
{
    stack->counters.retransmission_timeouts++;
    /* The threshold falls once for each window of data. */
    if (c->recovery == RECOVERY_NONE || c->recovery == RECOVERY_SETTLING)
        congestion_on_loss(&c->congestion, c->mss, connection_in_flight(c));
    congestion_on_timeout(&c->congestion, c->mss);
    send_room_shrank(c);

    c->recovery = RECOVERY_TIMEOUT;
    c->recover = c->snd_nxt;
    c->duplicate_acks = 0;
    c->flight.delivered_bytes = 0;
    for (struct sent_segment *sent = c->flight.head; sent; sent = sent->next)
        flight_mark_lost(&c->flight, sent);
    c->retransmit_now = true;
}
