/* SPDX-License-Identifier: MIT */
/* What an acceptable segment tells the sender (RFC 9293 §3.10.7.4, step 5). */
#include "tcp/connection.h"

/* RFC 6298 §3: after a retransmission, only a timestamp says which copy was acknowledged. */
static void measure_round_trip(const struct tcp_stack *stack, struct tcp_connection *c,
                               const struct segment_header *header, struct flight_acked acked)
{
    if (likely(!acked.any_sent_again)) {
        rtt_sample(&c->rtt, (uint32_t)stack->now - acked.newest_sent_at);
    } else if (c->timestamps && header->options & OPTION_TIMESTAMPS) {
        uint32_t age_ms = stack->now_ms + c->ts_offset - header->ts_echo;
        if (age_ms <= RTO_MAX / 1000)
            rtt_sample(&c->rtt, age_ms * 1000);
    }
}

static bool take_new_ack(struct tcp_stack *stack, struct tcp_connection *c,
                         const struct segment_header *header)
{
    struct flight_acked acked = flight_acknowledge(&c->flight, &stack->flight_pool, header->ack);
    uint32_t bytes = header->ack - c->snd_una - acked.fin;

    buffer_discard(&c->sending, &stack->chunks, bytes);
    stack->counters.bytes_acknowledged += bytes;
    c->snd_una = header->ack;
    c->unanswered = 0;
    measure_round_trip(stack, c, header, acked);
    recovery_on_new_ack(c, bytes);

    /* RFC 6298 §5.2, §5.3 */
    if (c->flight.head)
        connection_set_timer(stack, c, TIMER_RETRANSMIT, c->rtt.timeout);
    else
        c->deadlines[TIMER_RETRANSMIT] = 0;
    if (c->holder == HELD_BY_NOBODY)
        connection_renew_orphan(stack, c);
    return acked.fin;
}

/* RFC 5681 §2 */
static bool is_duplicate_ack(const struct tcp_connection *c, const struct segment *segment,
                             uint32_t window)
{
    return c->flight.head && segment_span(segment) == 0 && window == c->snd_wnd && window > 0;
}

bool acknowledge_input(struct tcp_stack *stack, struct tcp_connection *c,
                       const struct segment *segment)
{
    const struct segment_header *header = &segment->header;
    uint32_t window = (uint32_t)header->window << c->snd_scale;
    bool advances = header->ack != c->snd_una;
    bool fin_acked = false;

    if (unlikely(seq_before(header->ack, c->snd_una)))
        return false;
    if (advances)
        fin_acked = take_new_ack(stack, c, header);
    else if (is_duplicate_ack(c, segment, window))
        recovery_on_duplicate_ack(stack, c);

    /* A window counts from its ACK, so a new ACK always brings its own. SND.WL2 is then SND.UNA. */
    if (advances || !seq_before(header->seq, c->snd_wl1)) {
        c->snd_wnd = window;
        c->snd_wl1 = header->seq;
        c->max_snd_wnd = max_u32(c->max_snd_wnd, window);
    }
    send_room_grew(stack, c);
    /* RFC 9293 §3.8.6.1 (MUST-37): a peer that answers probes keeps the connection open. */
    if (unlikely(c->unanswered) && (!c->flight.head || c->snd_wnd < sent_span(c->flight.head)))
        c->unanswered = 0;
    if (c->unsent || c->fin_due || c->flight.lost_bytes)
        connection_wants_output(stack, c);
    return fin_acked;
}
