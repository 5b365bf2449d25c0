/* SPDX-License-Identifier: MIT */
/* What it takes for several stacks, and XDP, to answer one SYN flood with the same cookies. */
#pragma once

#include "tcp/tcp.h"

#include <stdatomic.h>

enum {
    TCP_COOKIE_PERIOD_BITS = 26 /* 67 s */
};

/* A period's key tells nothing of the secret, or of another period's. */
struct siphash_key tcp_cookie_key(const struct siphash_key *secret, uint64_t period);

/* For the listeners on one address and port. Their stacks must have the same keys and clock. */
struct tcp_flood {
    /*
     * Set by the caller, or 0. Until then every SYN gets a cookie, from a stack or from whoever
     * stands in for it, and no SYN-ACK is repeated.
     */
    _Atomic uint64_t until;
    /* Counted by the stacks, and taken by the caller. */
    atomic_uint cookies_sent;
    atomic_uint cookies_accepted;
};

void tcp_share_flood(struct tcp_listener *listener, struct tcp_flood *flood);

/* What a listener's SYN-ACKs say. */
struct tcp_offer {
    uint16_t mtu;
    uint16_t max_segment; /* 0 for none */
    uint16_t window;
    uint8_t traffic_class;
    uint8_t hop_limit;
    bool timestamps;
};

struct tcp_offer tcp_listener_offer(const struct tcp_stack *stack,
                                    const struct tcp_listener *listener);
