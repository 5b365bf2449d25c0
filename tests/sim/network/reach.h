/* SPDX-License-Identifier: MIT */
/* What the runs came across. One that stays at zero means that the seeds prove nothing about it. */
#pragma once

#include <stdint.h>

/* Summed from the core's counters of the same names. */
#define REACHED_COUNTERS(X)    \
    X(retransmissions)         \
    X(fast_recoveries)         \
    X(retransmission_timeouts) \
    X(window_probes)           \
    X(delayed_acks)            \
    X(challenge_acks)          \
    X(out_of_order_segments)   \
    X(connections_refused)     \
    X(connections_reset)       \
    X(connections_timed_out)   \
    X(time_wait_skipped)       \
    X(sends_without_memory)    \
    X(replies_lost)            \
    X(drop_bad_checksum)       \
    X(drop_no_connection)      \
    X(drop_out_of_window)      \
    X(drop_duplicate)          \
    X(drop_old_timestamp)      \
    X(drop_time_wait)          \
    X(drop_backlog_full)       \
    X(drop_half_open_limit)    \
    X(drop_reassembly_limit)   \
    X(drop_no_memory)

/* Seen by the simulator. */
#define REACHED_SITUATIONS(X)   \
    X(sessions_completed)       \
    X(sessions_quit)            \
    X(sessions_severed)         \
    X(flawless_runs)            \
    X(ipv4_runs)                \
    X(ipv6_runs)                \
    X(frames_in_pieces)         \
    X(frames_over_new_mtu)      \
    X(connects_without_memory)  \
    X(arenas_filled_by_traffic) \
    X(reservations_held)        \
    X(sequence_wraps)           \
    X(timestamp_wraps)          \
    X(microsecond_wraps)        \
    X(millisecond_wraps)        \
    X(steps_in_syn_received)    \
    X(steps_in_fin_wait_2)      \
    X(steps_in_closing)         \
    X(steps_in_last_ack)        \
    X(steps_without_timestamps) \
    X(steps_without_scaling)

struct reach {
#define AS_REACH_FIELD(name) uint64_t name;
    REACHED_COUNTERS(AS_REACH_FIELD)
    REACHED_SITUATIONS(AS_REACH_FIELD)
#undef AS_REACH_FIELD
    /* Cut short by a limit on handshakes or orphans. That is allowed, but must be rare. */
    uint64_t sessions_expired;
};
