/* SPDX-License-Identifier: MIT */
/* The core's own view of a stack, and of the entries that are not full connections. */
#pragma once

#include "tcp/buffer.h"
#include "tcp/sequence.h"
#include "tcp/table.h"
#include "tcp/tcp.h"

#define MILLISECONDS(count) ((count)*1000ULL)
#define SECONDS(count) ((count)*1000000ULL)

enum {
    /* Lets TCP_MAX_RECEIVE_BUFFER be advertised (RFC 7323 §2.3). */
    RECEIVE_WINDOW_SCALE = 7,
    /* Retransmissions after 1, 3, 7 ... seconds; it gives up after 127 (SYN) and 63 (SYN-ACK). */
    MAX_SYN_RETRIES = 6,
    MAX_SYN_ACK_RETRIES = 5,
};

/* How the application hears of a listener or a connection. */
struct tcp_event {
    struct link link;
    uint32_t token;
};

struct tcp_stack {
    uint64_t now;
    uint32_t now_ms;
    uint32_t reply_count;
    struct link output; /* connections that may have something to send */
    struct link replies;
    struct link events;
    struct link listeners;
    struct table table;
    struct tcp_config config;
    struct tcp_counters counters;
    struct chunk_pools chunks;
    struct pool connection_pool;
    struct pool flight_pool;
    struct pool half_open_pool;
    struct pool time_wait_pool;
    struct pool reply_pool;
    struct pool listener_pool;
    struct wheel wheel;
};

struct tcp_listener {
    struct link link;
    struct tcp_event event;
    struct link accept_queue;
    struct ip_address address;
    uint16_t port;
    bool stopped;
    uint32_t queued;
    uint32_t backlog;
    uint32_t offspring; /* half-open entries and live connections */
};

/* What a handshake has settled so far. */
struct handshake {
    struct segment_header peer_syn;
    uint32_t iss;
    uint32_t ts_offset;
};

struct half_open {
    struct tcp_entry entry;
    struct tcp_listener *listener;
    struct handshake handshake;
    uint32_t sent_at;
    uint8_t timeouts;
    bool resent;
};

struct time_wait {
    struct tcp_entry entry;
    uint32_t snd_nxt;
    uint32_t rcv_nxt;
    uint32_t ts_recent;
    uint32_t ts_offset;
    uint32_t since_ms;
    uint16_t window;
    bool timestamps;
    bool challenged_syn;
};

/* A segment that no connection stands behind, waiting for tcp_output. */
struct reply {
    struct link link;
    struct flow flow;
    struct segment_header header;
};

/* stack.c */
void stack_add_entry(struct tcp_stack *stack, struct tcp_entry *entry, const struct flow *flow,
                     enum tcp_state state);
void stack_remove_entry(struct tcp_stack *stack, struct tcp_entry *entry);
struct tcp_entry *stack_find_entry(const struct tcp_stack *stack, const struct flow *flow);
/* `previous`, if any, is the flow's last incarnation. */
struct handshake stack_start_handshake(const struct tcp_stack *stack, const struct flow *flow,
                                       const struct time_wait *previous);

/* The MSS that our link allows (RFC 9293 §3.7.1). */
static inline uint16_t stack_mss(const struct tcp_stack *stack, const struct flow *flow)
{
    return (uint16_t)(stack->config.mtu - ip_header_size(flow) - TCP_HEADER);
}

static inline void stack_notify(struct tcp_stack *stack, struct tcp_event *event)
{
    list_append_once(&stack->events, &event->link);
}

/* reply.c */
void reply_queue(struct tcp_stack *stack, const struct flow *flow,
                 const struct segment_header *header);
void reply_with_reset(struct tcp_stack *stack, const struct segment *cause);
uint32_t reply_write_next(struct tcp_stack *stack, uint8_t *frame);

/* listener.c */
struct tcp_listener *listener_find(const struct tcp_stack *stack, const struct flow *flow);
void listener_enqueue(struct tcp_stack *stack, struct tcp_connection *connection);
void listener_drop_offspring(struct tcp_stack *stack, struct tcp_listener *listener);

/* half_open.c */
void half_open_start(struct tcp_stack *stack, struct tcp_listener *listener,
                     const struct segment *syn, const struct handshake *handshake);
void half_open_input(struct tcp_stack *stack, struct half_open *half,
                     const struct segment *segment);
void half_open_timeout(struct tcp_stack *stack, struct half_open *half);

/* time_wait.c */
void time_wait_enter(struct tcp_stack *stack, struct tcp_connection *connection);
void time_wait_input(struct tcp_stack *stack, struct time_wait *wait,
                     const struct segment *segment);
bool time_wait_allows_connect(const struct tcp_stack *stack, const struct time_wait *wait);
void time_wait_end(struct tcp_stack *stack, struct time_wait *wait);
