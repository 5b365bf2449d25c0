/* SPDX-License-Identifier: MIT */
/* Chooses each connection's next segment, and writes it. */
#include "tcp/connection.h"

enum {
    /* Frames that one connection may send before the next has its turn. */
    TURN = 16,
    /* RFC 9293 §3.8.6.2.1: the longest that a small window is left unused. */
    MAX_OVERRIDE_TIMEOUT = SECONDS(1),
};

static uint32_t write_syn(struct tcp_stack *stack, struct tcp_connection *c, uint8_t *frame)
{
    struct segment_header syn = {
        .flags = SEGMENT_SYN | (c->entry.state == TCP_STATE_SYN_RECEIVED ? SEGMENT_ACK : 0),
        .seq = c->snd_una,
        .ack = c->rcv_nxt,
        .window = (uint16_t)min_u32(c->receive_limit, UINT16_MAX),
        .options = OPTION_MSS | (c->rcv_scale ? OPTION_WINDOW_SCALE : 0) |
                   (c->timestamps ? OPTION_TIMESTAMPS : 0),
        .mss = stack_mss(stack, &c->entry.flow),
        .window_scale = c->rcv_scale,
        .ts_value = stack->now_ms + c->ts_offset,
        .ts_echo = c->ts_recent,
    };
    c->syn_due = false;
    c->acks_owed = 0;
    connection_set_timer(stack, c, TIMER_RETRANSMIT, c->rtt.timeout);
    return segment_write(frame, &c->entry.flow, &syn, 0);
}

static uint32_t write_ack(struct tcp_stack *stack, struct tcp_connection *c, uint8_t *frame)
{
    /* The peer discards a probe, so an ACK that it is owed goes first. */
    bool probes = unlikely(c->probe_due) && !c->acks_owed && !c->deadlines[TIMER_ACK];
    struct segment_header header = receive_acknowledge(stack, c);
    /* An old sequence number draws an ACK with the window, and puts no byte beyond it. */
    if (probes) {
        c->probe_due = false;
        header.seq = c->snd_una - 1;
        stack->counters.window_probes++;
    }
    return segment_write(frame, &c->entry.flow, &header, 0);
}

/* Returns the frame's length, and sets *after to the position that follows the segment. */
static uint32_t write_data(struct tcp_stack *stack, struct tcp_connection *c,
                           const struct sent_segment *sent, uint8_t *frame, struct position *after)
{
    struct segment_header header = receive_acknowledge(stack, c);
    header.seq = sent->seq;
    if (sent->marks & SENT_FIN)
        header.flags |= SEGMENT_FIN;
    /* RFC 9293 §3.9.1.2 (MUST-61) */
    if (sent->length > 0 && sent->seq + sent->length == c->snd_una + c->sending.length)
        header.flags |= SEGMENT_PSH;

    uint8_t *payload = segment_payload_in(frame, &c->entry.flow, &header);
    *after = position_read(sent_position(sent), payload, sent->length);
    c->last_send_ms = stack->now_ms;
    c->probe_due = false;
    return segment_write(frame, &c->entry.flow, &header, sent->length);
}

static bool congestion_allows(struct tcp_connection *c, uint32_t length)
{
    uint32_t in_flight = connection_in_flight(c);
    uint32_t pipe =
        in_flight - min_u32(in_flight, c->flight.lost_bytes + c->flight.delivered_bytes);
    if (likely(pipe + length <= c->congestion.window) || pipe == 0)
        return true;
    c->limited_until = c->snd_nxt;
    return false;
}

static uint32_t write_retransmission(struct tcp_stack *stack, struct tcp_connection *c,
                                     struct sent_segment *lost, uint8_t *frame)
{
    /* RFC 9293 §3.8.6: of what lies beyond a shrunken window, only the first, as a probe. */
    bool is_first = lost == c->flight.head;
    if (!is_first && !seq_before(lost->seq, c->snd_una + c->snd_wnd))
        return 0;
    if (!(is_first && c->retransmit_now) && !congestion_allows(c, min_u32(lost->length, c->mss)))
        return 0;
    if (lost->length > c->mss && !flight_split(&c->flight, &stack->flight_pool, lost, c->mss)) {
        connection_wait_for_memory(stack, c);
        return 0;
    }

    if (is_first)
        connection_set_timer(stack, c, TIMER_RETRANSMIT, c->rtt.timeout);
    c->retransmit_now = false;
    flight_mark_sent_again(&c->flight, lost, (uint32_t)stack->now);
    stack->counters.retransmissions++;
    struct position after;
    return write_data(stack, c, lost, frame, &after);
}

/* RFC 9293 §3.8.6.2.1: a window that cuts a segment short is used only in these cases. */
static bool avoids_silly_window(const struct tcp_connection *c, uint32_t length)
{
    return length == c->unsent || length == c->mss || length >= c->max_snd_wnd / 2 || c->probe_due;
}

/* With nothing in flight, no ACK will come to say that the window has opened (§3.8.6.1). */
static void start_persist_timer(struct tcp_stack *stack, struct tcp_connection *c)
{
    if (c->flight.head)
        return;
    uint64_t delay = c->snd_wnd > 0
                         ? min_u32(c->rtt.timeout, MAX_OVERRIDE_TIMEOUT)
                         : min_u64((uint64_t)c->rtt.timeout << c->probe_backoff, RTO_MAX);
    uint64_t running = c->deadlines[TIMER_RETRANSMIT];
    if (!running || stack->now + delay < running)
        connection_set_timer(stack, c, TIMER_RETRANSMIT, delay);
}

static void start_flight(struct tcp_stack *stack, struct tcp_connection *c)
{
    if (unlikely(stack->now_ms - c->last_send_ms > c->rtt.timeout / 1000)) {
        congestion_on_idle(&c->congestion, c->mss);
        send_room_shrank(c);
    }
    c->probe_backoff = 0;
    connection_set_timer(stack, c, TIMER_RETRANSMIT, c->rtt.timeout); /* RFC 6298 §5.1 */
}

static uint32_t write_new_data(struct tcp_stack *stack, struct tcp_connection *c, uint8_t *frame)
{
    uint32_t usable = c->snd_wnd - min_u32(c->snd_wnd, connection_in_flight(c));
    uint32_t length = min_u32(min_u32(c->unsent, c->mss), usable);
    if (unlikely(usable == 0 || !avoids_silly_window(c, length))) {
        start_persist_timer(stack, c);
        return 0;
    }
    if (!congestion_allows(c, length))
        return 0;
    struct sent_segment *sent = pool_allocate(&stack->flight_pool);
    if (unlikely(!sent)) {
        connection_wait_for_memory(stack, c);
        return 0;
    }

    bool with_fin = c->fin_due && length == c->unsent && length < usable;
    *sent = (struct sent_segment){
        .chunk = c->next_unsent.chunk,
        .offset = (uint16_t)c->next_unsent.offset,
        .seq = c->snd_nxt,
        .length = (uint16_t)length,
        .sent_at = (uint32_t)stack->now,
        .marks = with_fin ? SENT_FIN : 0,
    };
    if (!c->flight.head)
        start_flight(stack, c);
    flight_append(&c->flight, sent);
    c->snd_nxt += sent_span(sent);
    c->unsent -= length;
    if (with_fin)
        c->fin_due = false;
    return write_data(stack, c, sent, frame, &c->next_unsent);
}

/* Returns the frame's length, or 0 if the connection has nothing that it may send. */
static uint32_t write_next(struct tcp_stack *stack, struct tcp_connection *c, uint8_t *frame)
{
    if (unlikely(connection_is_opening(c)))
        return c->syn_due || c->acks_owed ? write_syn(stack, c, frame) : 0;
    /* An ACK that rides on data does not count as a duplicate (RFC 5681 §2). */
    if (unlikely(c->reassembly.head) && c->acks_owed)
        return write_ack(stack, c, frame);

    uint32_t length = 0;
    struct sent_segment *lost = flight_next_lost(&c->flight);
    if (unlikely(lost))
        length = write_retransmission(stack, c, lost, frame);
    else if (c->unsent || c->fin_due)
        length = write_new_data(stack, c, frame);
    if (length == 0 && (c->acks_owed || c->probe_due))
        length = write_ack(stack, c, frame);
    return length;
}

unsigned tcp_output(struct tcp_stack *stack, struct tcp_frame *frames, unsigned count)
{
    unsigned written = 0;

    for (; written < count && !list_is_empty(&stack->replies); written++) {
        frames[written].length = reply_write_next(stack, frames[written].data);
        frames[written].route_hint = NULL;
    }
    while (written < count && !list_is_empty(&stack->output)) {
        struct tcp_connection *c =
            container_of(list_pop(&stack->output), struct tcp_connection, output_link);
        unsigned turn_end = min_u32(count, written + TURN);
        for (; written < turn_end; written++) {
            frames[written].length = write_next(stack, c, frames[written].data);
            if (frames[written].length == 0)
                break;
            frames[written].route_hint = &c->route_hint;
        }
        if (written == turn_end)
            list_append(&stack->output, &c->output_link);
    }
    stack->counters.segments_sent += written;
    return written;
}

bool tcp_has_output(const struct tcp_stack *stack)
{
    return !list_is_empty(&stack->replies) || !list_is_empty(&stack->output);
}
