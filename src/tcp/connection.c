/* SPDX-License-Identifier: MIT */
/* The beginning and the end of a connection. */
#include "tcp/connection.h"

#include <errno.h>

enum {
    DEFAULT_MSS_V4 = 536, /* RFC 9293 §3.7.1 (MUST-15) */
    DEFAULT_MSS_V6 = 1220,
    /* A smaller one would let a peer make us spend a frame and a record on every few bytes. */
    MIN_PEER_MSS = 64,
    MAX_WINDOW_SCALE = 14, /* RFC 7323 §2.3 */
};

struct tcp_connection *connection_create(struct tcp_stack *stack, const struct flow *flow,
                                         const struct handshake *handshake, enum tcp_state state)
{
    struct tcp_connection *c = pool_allocate(&stack->connection_pool);
    if (!c)
        return NULL;
    *c = (struct tcp_connection){
        .snd_una = handshake->iss,
        .snd_nxt = handshake->iss + 1,
        .limited_until = handshake->iss,
        .ts_offset = handshake->ts_offset,
        .rtt.timeout = RTO_INITIAL,
        .last_send_ms = stack->now_ms,
        .last_challenge_ms = stack->now_ms - INT32_MAX,
        .send_limit = TCP_DEFAULT_SEND_BUFFER,
        .receive_limit = TCP_DEFAULT_RECEIVE_BUFFER,
        .rcv_scale = RECEIVE_WINDOW_SCALE,
        .timestamps = true,
        .wants_room = true,
    };
    stack_add_entry(stack, &c->entry, flow, state);
    stack->counters.current_connections++;
    return c;
}

int tcp_connect(struct tcp_stack *stack, const struct flow *flow, uint32_t token,
                struct tcp_connection **connection)
{
    struct tcp_entry *entry = stack_find_entry(stack, flow);
    struct time_wait *previous = entry ? container_of(entry, struct time_wait, entry) : NULL;
    if (entry &&
        (entry->state != TCP_STATE_TIME_WAIT || !time_wait_allows_connect(stack, previous)))
        return -EADDRINUSE;

    struct handshake handshake = stack_start_handshake(stack, flow, previous);
    struct tcp_connection *c = connection_create(stack, flow, &handshake, TCP_STATE_SYN_SENT);
    if (!c)
        return -ENOMEM;
    if (previous) {
        stack->counters.time_wait_reused++;
        time_wait_end(stack, previous);
    }
    c->holder = HELD_BY_APPLICATION;
    c->event.token = token;
    c->syn_due = true;
    connection_wants_output(stack, c);
    stack->counters.connections_opened++;
    *connection = c;
    return 0;
}

void tcp_unreachable(struct tcp_stack *stack, const struct flow *flow)
{
    struct tcp_entry *entry = stack_find_entry(stack, flow);
    if (entry && entry->state == TCP_STATE_SYN_SENT)
        connection_end(stack, container_of(entry, struct tcp_connection, entry), EHOSTUNREACH);
}

/* RFC 9293 §3.7.1 (MUST-16): options come out of the payload. */
void connection_update_mss(const struct tcp_stack *stack, struct tcp_connection *c)
{
    uint32_t mss = min_u32(max_u32(c->peer_mss, MIN_PEER_MSS), stack_mss(stack, &c->entry.flow));
    c->mss = (uint16_t)(mss - (c->timestamps ? TCP_TIMESTAMP_SPACE : 0));
}

void connection_take_syn(struct tcp_stack *stack, struct tcp_connection *c,
                         const struct segment_header *syn)
{
    c->rcv_nxt = syn->seq + 1;
    c->rcv_acked = c->rcv_nxt;
    c->rcv_edge = c->rcv_nxt + min_u32(c->receive_limit, UINT16_MAX);
    /* RFC 7323 §2.2: a SYN's window is never scaled. */
    c->snd_wnd = syn->window;
    c->max_snd_wnd = syn->window;
    c->snd_wl1 = syn->seq;

    if (syn->options & OPTION_WINDOW_SCALE)
        c->snd_scale = (uint8_t)min_u32(syn->window_scale, MAX_WINDOW_SCALE);
    else
        c->rcv_scale = 0;
    c->timestamps = syn->options & OPTION_TIMESTAMPS;
    c->ts_recent = syn->ts_value;
    c->ts_recent_seconds = (uint32_t)(stack->now / SECONDS(1));

    c->peer_mss = ip_is_v4(&c->entry.flow.local) ? DEFAULT_MSS_V4 : DEFAULT_MSS_V6;
    if (syn->options & OPTION_MSS)
        c->peer_mss = syn->mss;
    connection_update_mss(stack, c);
    c->receive_mss = (uint16_t)min_u32(c->mss, DEFAULT_MSS_V4);
}

void connection_establish(struct tcp_stack *stack, struct tcp_connection *c, uint32_t sample,
                          bool timed_out)
{
    c->entry.state = c->write_closed ? TCP_STATE_FIN_WAIT_1 : TCP_STATE_ESTABLISHED;
    c->snd_una = c->snd_nxt;
    c->syn_due = false;
    c->unanswered = 0;
    c->deadlines[TIMER_RETRANSMIT] = 0;
    congestion_init(&c->congestion, c->mss);
    if (sample) {
        rtt_sample(&c->rtt, sample);
    } else if (timed_out) {
        c->rtt.timeout = RTO_AFTER_LOST_SYN;
        congestion_on_timeout(&c->congestion, c->mss); /* RFC 5681 §3.1 */
    }
    send_room_grew(stack, c);
}

void connection_free(struct tcp_stack *stack, struct tcp_connection *c)
{
    link_remove(&c->event.link);
    buffer_discard(&c->received, &stack->chunks, c->received.length);
    pool_free(&stack->connection_pool, c);
}

void connection_end(struct tcp_stack *stack, struct tcp_connection *c, int error)
{
    stack_remove_entry(stack, &c->entry);
    link_remove(&c->output_link);
    flight_clear(&c->flight, &stack->flight_pool);
    buffer_discard(&c->sending, &stack->chunks, c->sending.length);
    reassembly_clear(&c->reassembly, &stack->chunks);
    stack->counters.current_connections--;
    c->error = (uint8_t)error;
    c->write_closed = true;

    if (c->listener) {
        c->listener->queued -= c->holder == HELD_BY_ACCEPT_QUEUE;
        listener_drop_offspring(stack, c->listener);
        c->listener = NULL;
    }
    /* What was received stays readable. */
    if (c->holder == HELD_BY_APPLICATION)
        stack_notify(stack, &c->event);
    else
        connection_free(stack, c);
}

/* RFC 9293 §3.10.5 */
void connection_reset(struct tcp_stack *stack, struct tcp_connection *c, int error)
{
    if (c->entry.state != TCP_STATE_SYN_SENT) {
        struct segment_header reset = {
            .flags = SEGMENT_RST | SEGMENT_ACK,
            .seq = connection_acceptable_seq(c),
            .ack = c->rcv_nxt,
        };
        reply_queue(stack, &c->entry.flow, &reset);
    }
    connection_end(stack, c, error);
}

/* In FIN-WAIT-2 the peer has everything, and a reset could make it drop what is still unread. */
void connection_give_up(struct tcp_stack *stack, struct tcp_connection *c, int error)
{
    if (c->entry.state == TCP_STATE_FIN_WAIT_2)
        connection_end(stack, c, error);
    else
        connection_reset(stack, c, error);
}

int tcp_error(const struct tcp_connection *connection)
{
    return connection->error;
}

struct tcp_status tcp_status(const struct tcp_connection *c)
{
    return (struct tcp_status){
        .flow = c->entry.flow,
        .state = c->entry.state,
        .unacknowledged = c->sending.length,
        .receive_limit = c->receive_limit,
        .send_limit = c->send_limit,
        .mss = c->mss,
        .congestion_window = c->congestion.window,
        .slow_start_threshold = c->congestion.threshold,
        .smoothed_rtt = c->rtt.smoothed,
        .retransmission_timeout = c->rtt.timeout,
    };
}
