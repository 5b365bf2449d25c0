/* SPDX-License-Identifier: MIT */
/*
 * The data of the verbs that the `pillion` command reads. Whatever is a worker's comes in pages,
 * each made in one short hold of its lock, and the program keeps nothing between them.
 *
 *   program, pipeline                a JSON object
 *   worker, queues                   a page's request; a JSON object
 *   listeners, flows, kernel-flows   a page's request; a control_page and its records
 */
#pragma once

#include "wire/address.h"

#define CONTROL_LAST_PAGE UINT64_MAX

struct control_page_request {
    uint64_t worker;
    uint64_t cursor; /* 0, or the previous page's `next` */
};

struct control_page {
    uint64_t next;
    uint32_t count;
    uint32_t record_size; /* later releases append to the records */
};

/* Linux's numbers. */
enum control_state {
    CONTROL_ESTABLISHED = 1,
    CONTROL_SYN_SENT,
    CONTROL_SYN_RECEIVED,
    CONTROL_FIN_WAIT_1,
    CONTROL_FIN_WAIT_2,
    CONTROL_TIME_WAIT,
    CONTROL_CLOSED,
    CONTROL_CLOSE_WAIT,
    CONTROL_LAST_ACK,
    CONTROL_LISTEN,
    CONTROL_CLOSING,
    CONTROL_STATE_COUNT
};

enum control_timer {
    CONTROL_NO_TIMER,
    CONTROL_TIMER_RETRANSMIT,
    CONTROL_TIMER_LOSS_PROBE,
    CONTROL_TIMER_REORDERING,
    CONTROL_TIMER_PERSIST,
    CONTROL_TIMER_GIVE_UP,
    CONTROL_TIMER_KEEPALIVE,
    CONTROL_TIMER_TIME_WAIT,
    CONTROL_TIMER_COUNT
};

enum control_flow_flag {
    CONTROL_HAS_FIGURES = 1 << 0, /* those from rtt_us on, and the scales */
    CONTROL_IN_KERNEL = 1 << 1,
    CONTROL_TIMESTAMPS = 1 << 2,
    CONTROL_SACK = 1 << 3,
    CONTROL_ECN = 1 << 4,
    CONTROL_AWAITS_ACCEPT = 1 << 5,
    CONTROL_ORPHAN = 1 << 6,
    CONTROL_RECOVERING = 1 << 7,
};

struct control_flow {
    struct flow flow;
    uint8_t state; /* enum control_state */
    uint8_t timer; /* enum control_timer */
    uint8_t send_scale;
    uint8_t receive_scale;
    uint32_t flags;
    uint32_t receive_queue; /* a listener's clients that wait, and its backlog */
    uint32_t send_queue;
    uint32_t timer_ms;
    uint32_t retries;

    uint32_t rtt_us;
    uint32_t rtt_variation_us;
    uint32_t min_rtt_us;
    uint32_t rto_us;
    uint32_t mss;
    uint32_t advertised_mss;
    uint32_t path_mtu;
    uint32_t cwnd;
    uint32_t ssthresh; /* INT32_MAX until it is first set */
    uint32_t unacked;  /* these five are segments */
    uint32_t sacked;
    uint32_t lost;
    uint32_t retransmitted;
    uint32_t reordering;
    uint32_t unsent;
    uint32_t send_window;
    uint32_t receive_window;
    char congestion[16];
};

_Static_assert(sizeof(struct control_flow) == 144, "released layouts stay as they are");
