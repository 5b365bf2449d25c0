/* SPDX-License-Identifier: MIT */
/* Lists a stack's entries for an operator, a few at a time, and changes nothing. */
#pragma once

#include "tcp/tcp.h"

#define TCP_SURVEY_END (1ULL << 32)

enum tcp_timer {
    TCP_TIMER_NONE,
    TCP_TIMER_RETRANSMIT,
    TCP_TIMER_LOSS_PROBE,
    TCP_TIMER_REORDERING,
    TCP_TIMER_PERSIST,
    TCP_TIMER_GIVE_UP,
    TCP_TIMER_KEEPALIVE,
    TCP_TIMER_TIME_WAIT,
};

struct tcp_sighting {
    /* Of a half-open or TIME_WAIT entry: the flow, the state and the options that it keeps. */
    struct tcp_status status;
    uint64_t deadline;
    enum tcp_timer timer; /* the first in that list which is set */
    enum tcp_algorithm algorithm;
    uint32_t retries;
    uint32_t rtt_variation;
    uint32_t unsent;
    uint32_t send_window;
    uint32_t receive_window;
    uint8_t send_scale;
    uint8_t receive_scale;
    bool awaits_accept;
    bool is_orphan;
};

/*
 * Looks at up to `capacity` buckets from the cursor on, which starts at 0 and ends at
 * TCP_SURVEY_END, and returns the number of sightings. Whatever the stack does between calls, no
 * flow is seen twice, and one that lasts throughout is seen. Only a bucket that alone exceeds the
 * capacity is cut short.
 */
unsigned tcp_survey(const struct tcp_stack *stack, uint64_t *cursor, struct tcp_sighting *sightings,
                    unsigned capacity);

struct tcp_listener_status {
    struct ip_address address;
    uint16_t port;
    uint32_t queued;
    uint32_t backlog;
};

struct tcp_listener_status tcp_listener_status(const struct tcp_listener *listener);

uint32_t tcp_connection_limit(const struct tcp_stack *stack);
