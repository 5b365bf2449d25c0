/* SPDX-License-Identifier: MIT */
/* SYN floods: when one begins and ends, and whether XDP or the workers send its cookies. */
#pragma once

#include "host/xdp_tx.h"
#include "pillion.h"
#include "runtime/listening_port.h"
#include "tcp/flood.h"

/* The listeners of one port have one flood, which is kept with the first of them. */
struct flood {
    struct tcp_flood shared;
    uint32_t answered_in_xdp; /* its count at the last review */
    /* Cookies sent less those accepted, if that is negative: an earlier review saw them sent. */
    int64_t balance;
    uint64_t quiet_at;    /* 0 unless it is on */
    uint16_t port_in_xdp; /* 0 unless XDP has been told to answer */
};

/* Under the stack's lock, but for `shared`, and for what is fixed before any worker runs. */
struct floods {
    struct siphash_key sequence_key;
    struct siphash_key cookie_key;
    bool trusts_unfinished_checksums;
    bool stay_in_workers;
    bool any_is_on;
    uint64_t next_review; /* by whichever worker comes first */
    struct xdp_tx_watch tx;
    struct flood of[MAX_LISTENERS];
};

/* Gives a new worker the keys of worker 0, and its share of the limits. */
void floods_join(struct pillion_worker *worker, struct tcp_config *config,
                 const struct pillion_options *options);
/* For a worker that has sent a cookie, and then at its `floods_due`. Takes the stack's lock. */
void floods_review(struct pillion_worker *worker);
/* A worker has stopped listening, so XDP must not promise its clients a connection. */
void floods_leave_port(struct pillion *stack, const struct listening_port *port);
