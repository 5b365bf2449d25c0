/* SPDX-License-Identifier: MIT */
/* The transmission control block (RFC 9293 §3.3.1), and what the core's files do with it. */
#pragma once

#include "tcp/congestion.h"
#include "tcp/flight.h"
#include "tcp/reassembly.h"
#include "tcp/rtt.h"
#include "tcp/stack.h"

enum holder {
    HELD_BY_NOBODY,
    HELD_BY_ACCEPT_QUEUE,
    HELD_BY_APPLICATION
};

enum recovery {
    RECOVERY_NONE,
    RECOVERY_FAST,
    RECOVERY_TIMEOUT,
    /* All is acknowledged, but duplicate ACKs may be echoes of what the time-out sent again. */
    RECOVERY_SETTLING,
};

/* Each has a deadline, or 0. The wheel's one timer is set no later than the earliest. */
enum connection_timer {
    TIMER_RETRANSMIT, /* with nothing in flight, the persist timer */
    TIMER_ACK,
    TIMER_ORPHAN,
    TIMER_MEMORY,
    TIMER_COUNT,
};

struct tcp_connection {
    struct tcp_entry entry;
    struct link output_link;
    struct tcp_event event; /* its link also serves the accept queue */
    struct tcp_listener *listener;
    uint64_t deadlines[TIMER_COUNT];

    uint32_t snd_una;
    uint32_t snd_nxt;
    uint32_t snd_wnd;
    uint32_t snd_wl1;
    uint32_t max_snd_wnd;
    uint32_t unsent;
    struct position next_unsent; /* meaningless while unsent is 0 */
    struct buffer sending;       /* from snd_una on */
    struct chunk *reserved;      /* lent to the application */
    struct flight flight;
    struct congestion congestion;
    struct rtt rtt;
    uint32_t recover;       /* snd_nxt when recovery began */
    uint32_t limited_until; /* snd_nxt when the congestion window last held data back */
    uint32_t last_send_ms;  /* of data or a SYN */
    uint32_t send_limit;

    uint32_t rcv_nxt;
    uint32_t rcv_edge;  /* the furthest right edge ever advertised */
    uint32_t rcv_acked; /* Last.ACK.sent of RFC 7323 §4.3 */
    uint32_t fin_seq;   /* valid once fin_seen */
    struct buffer received;
    struct reassembly reassembly;
    uint32_t receive_limit;

    uint32_t ts_recent;
    uint32_t ts_recent_seconds;
    uint32_t ts_offset;
    uint32_t last_challenge_ms;
    uint32_t route_hint;

    uint16_t peer_mss;
    uint16_t mss;         /* payload of a full segment of ours */
    uint16_t receive_mss; /* the largest payload seen, up to mss */
    uint8_t snd_scale;
    uint8_t rcv_scale;
    uint8_t holder;   /* enum holder */
    uint8_t recovery; /* enum recovery */
    uint8_t pressure; /* on memory, as send.c last saw it */
    uint8_t error;
    uint8_t duplicate_acks;
    uint8_t unanswered; /* time-outs and probes in a row */
    uint8_t probe_backoff;
    uint8_t acks_owed;
    uint8_t quick_acks;
    bool timestamps : 1;
    bool syn_due : 1;
    bool fin_due : 1;
    bool probe_due : 1;
    bool retransmit_now : 1; /* one segment may pass the congestion window */
    bool write_closed : 1;
    bool fin_seen : 1; /* perhaps beyond a hole */
    bool read_closed : 1;
    bool wants_room : 1; /* the application may have seen it unwritable */
};

/* connection.c */
struct tcp_connection *connection_create(struct tcp_stack *stack, const struct flow *flow,
                                         const struct handshake *handshake, enum tcp_state state);
void connection_take_syn(struct tcp_stack *stack, struct tcp_connection *c,
                         const struct segment_header *syn);
/* `sample` is the handshake's round trip, or 0 if a retransmission made it ambiguous. */
void connection_establish(struct tcp_stack *stack, struct tcp_connection *c, uint32_t sample,
                          bool timed_out);
void connection_update_mss(const struct tcp_stack *stack, struct tcp_connection *c);
/* These three free the connection unless the application holds it. */
void connection_end(struct tcp_stack *stack, struct tcp_connection *c, int error);
void connection_reset(struct tcp_stack *stack, struct tcp_connection *c, int error);
void connection_give_up(struct tcp_stack *stack, struct tcp_connection *c, int error);
void connection_free(struct tcp_stack *stack, struct tcp_connection *c);

/* input.c, syn_sent.c */
void connection_input(struct tcp_stack *stack, struct tcp_connection *c,
                      const struct segment *segment);
void syn_sent_input(struct tcp_stack *stack, struct tcp_connection *c,
                    const struct segment *segment);

/* acknowledge.c: true if it covers our FIN. */
bool acknowledge_input(struct tcp_stack *stack, struct tcp_connection *c,
                       const struct segment *segment);

/* recovery.c */
void recovery_on_duplicate_ack(struct tcp_stack *stack, struct tcp_connection *c);
void recovery_on_new_ack(struct tcp_connection *c, uint32_t acked);
void recovery_on_timeout(struct tcp_stack *stack, struct tcp_connection *c);

/* receive.c */
void receive_text(struct tcp_stack *stack, struct tcp_connection *c, const struct segment *segment);
/* The header of a segment that acknowledges all so far. The caller must send it. */
struct segment_header receive_acknowledge(const struct tcp_stack *stack, struct tcp_connection *c);
void receive_room_grew(struct tcp_stack *stack, struct tcp_connection *c);

/* send.c. The room follows the congestion window, so a cut in that must be reported too. */
void send_room_grew(struct tcp_stack *stack, struct tcp_connection *c);
void send_room_shrank(struct tcp_connection *c);

/* timeouts.c */
void connection_timeout(struct tcp_stack *stack, struct tcp_connection *c);
void connection_renew_orphan(struct tcp_stack *stack, struct tcp_connection *c);
void connection_wait_for_memory(struct tcp_stack *stack, struct tcp_connection *c);

/* Moving a deadline later leaves the wheel alone: the timer fires early, and is set again. */
static inline void connection_set_timer(struct tcp_stack *stack, struct tcp_connection *c,
                                        enum connection_timer which, uint64_t delay)
{
    struct timer *timer = &c->entry.timer;
    c->deadlines[which] = stack->now + delay;
    if (!link_is_listed(&timer->link) || c->deadlines[which] < timer->deadline)
        wheel_set(&stack->wheel, timer, c->deadlines[which]);
}

static inline void connection_wants_output(struct tcp_stack *stack, struct tcp_connection *c)
{
    list_append_once(&stack->output, &c->output_link);
}

static inline void connection_ack_now(struct tcp_stack *stack, struct tcp_connection *c)
{
    if (c->acks_owed == 0)
        c->acks_owed = 1;
    connection_wants_output(stack, c);
}

static inline void connection_notify(struct tcp_stack *stack, struct tcp_connection *c)
{
    if (likely(c->holder == HELD_BY_APPLICATION))
        stack_notify(stack, &c->event);
}

static inline bool connection_is_opening(const struct tcp_connection *c)
{
    return c->entry.state == TCP_STATE_SYN_SENT || c->entry.state == TCP_STATE_SYN_RECEIVED;
}

static inline uint32_t connection_in_flight(const struct tcp_connection *c)
{
    return c->snd_nxt - c->snd_una;
}

/* SND.NXT, or the window's edge if the peer has pulled that back and would ignore more. */
static inline uint32_t connection_acceptable_seq(const struct tcp_connection *c)
{
    bool beyond = connection_in_flight(c) >= c->snd_wnd + (1U << c->snd_scale);
    return unlikely(beyond) && !connection_is_opening(c) ? c->snd_una + c->snd_wnd : c->snd_nxt;
}
