/* SPDX-License-Identifier: MIT */
/* SYN-RECEIVED after a passive open. The peer gets a full connection only with its final ACK. */
#include "tcp/connection.h"

static void send_syn_ack(struct tcp_stack *stack, const struct half_open *half)
{
    const struct handshake *handshake = &half->handshake;
    struct segment_header syn_ack = {
        .flags = SEGMENT_SYN | SEGMENT_ACK,
        .seq = handshake->iss,
        .ack = handshake->peer_syn.seq + 1,
        .window = UINT16_MAX,
        /* RFC 7323 §2.2, §3.2: only the options that the SYN offered. */
        .options = OPTION_MSS | handshake->peer_syn.options,
        .mss = stack_mss(stack, &half->entry.flow),
        .window_scale = RECEIVE_WINDOW_SCALE,
        .ts_value = stack->now_ms + handshake->ts_offset,
        .ts_echo = handshake->peer_syn.ts_value,
    };
    reply_queue(stack, &half->entry.flow, &syn_ack);
}

static void resend_syn_ack(struct tcp_stack *stack, struct half_open *half)
{
    half->resent = true;
    stack->counters.retransmissions++;
    send_syn_ack(stack, half);
}

static void discard(struct tcp_stack *stack, struct half_open *half)
{
    stack_remove_entry(stack, &half->entry);
    listener_drop_offspring(stack, half->listener);
    stack->counters.current_half_open--;
    pool_free(&stack->half_open_pool, half);
}

/* Dropping rather than resetting lets the peer's retransmission succeed once there is room. */
static bool backlog_is_full(struct tcp_stack *stack, const struct tcp_listener *listener)
{
    bool full = listener->queued >= listener->backlog;
    stack->counters.drop_backlog_full += full;
    return full;
}

void half_open_start(struct tcp_stack *stack, struct tcp_listener *listener,
                     const struct segment *syn, const struct handshake *handshake)
{
    if (backlog_is_full(stack, listener))
        return;
    if (stack->counters.current_half_open >= stack->config.max_half_open) {
        stack->counters.drop_half_open_limit++;
        return;
    }
    struct half_open *half = pool_allocate(&stack->half_open_pool);
    if (!half) {
        stack->counters.drop_no_memory++;
        return;
    }

    *half = (struct half_open){
        .listener = listener,
        .handshake = *handshake,
        .sent_at = (uint32_t)stack->now,
    };
    half->handshake.peer_syn = syn->header;
    stack_add_entry(stack, &half->entry, &syn->flow, TCP_STATE_HALF_OPEN);
    wheel_set(&stack->wheel, &half->entry.timer, stack->now + RTO_INITIAL);
    listener->offspring++;
    stack->counters.current_half_open++;
    send_syn_ack(stack, half);
}

static void complete(struct tcp_stack *stack, struct half_open *half, const struct segment *segment)
{
    struct tcp_connection *c =
        connection_create(stack, &segment->flow, &half->handshake, TCP_STATE_SYN_RECEIVED);
    if (!c) {
        stack->counters.drop_no_memory++;
        return;
    }
    c->listener = half->listener;
    c->listener->offspring++;
    connection_take_syn(stack, c, &half->handshake.peer_syn);
    listener_enqueue(stack, c);
    uint32_t sample = half->resent ? 0 : max_u32((uint32_t)stack->now - half->sent_at, 1);
    connection_establish(stack, c, sample, half->timeouts > 0);
    discard(stack, half);
    connection_input(stack, c, segment);
}

/* RFC 9293 §3.10.7.4 */
void half_open_input(struct tcp_stack *stack, struct half_open *half, const struct segment *segment)
{
    const struct segment_header *header = &segment->header;
    struct segment_header *syn = &half->handshake.peer_syn;
    uint32_t rcv_nxt = syn->seq + 1;

    if (header->flags & SEGMENT_RST) {
        if (header->seq == rcv_nxt) /* RFC 5961 §3.2 */
            discard(stack, half);
        else
            stack->counters.drop_out_of_window++;
    } else if (half->listener->stopped) {
        reply_with_reset(stack, segment);
        discard(stack, half);
    } else if ((header->flags & (SEGMENT_SYN | SEGMENT_ACK)) == SEGMENT_SYN) {
        /* A peer that has started afresh answers this with a reset (RFC 9293 §3.5, figure 9). */
        if (header->seq == syn->seq)
            syn->ts_value = header->ts_value;
        resend_syn_ack(stack, half);
    } else if ((header->flags & (SEGMENT_SYN | SEGMENT_ACK)) != SEGMENT_ACK) {
        /* Answering a SYN-ACK could make two half-open entries answer each other without pause. */
        stack->counters.drop_bad_flags++;
    } else if (!seq_between(header->seq, rcv_nxt, rcv_nxt + UINT16_MAX)) {
        stack->counters.drop_out_of_window++;
    } else if (header->ack != half->handshake.iss + 1) {
        stack->counters.drop_bad_ack++;
        reply_with_reset(stack, segment);
    } else if (!backlog_is_full(stack, half->listener)) {
        complete(stack, half, segment);
    }
}

void half_open_timeout(struct tcp_stack *stack, struct half_open *half)
{
    if (half->timeouts == MAX_SYN_ACK_RETRIES || half->listener->stopped) {
        discard(stack, half);
        return;
    }
    half->timeouts++;
    wheel_set(&stack->wheel, &half->entry.timer,
              stack->now + ((uint64_t)RTO_INITIAL << half->timeouts));
    resend_syn_ack(stack, half);
}
