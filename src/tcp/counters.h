/* SPDX-License-Identifier: MIT */
/* Everything that the core counts. Each segment that it drops has a reason here. */
#pragma once

#include <stdint.h>

#define TCP_COUNTERS(X)        \
    X(segments_received)       \
    X(segments_sent)           \
    X(bytes_received)          \
    X(bytes_acknowledged)      \
    X(unfinished_checksums)    \
    X(connections_accepted)    \
    X(connections_opened)      \
    X(connections_refused)     \
    X(connections_reset)       \
    X(connections_timed_out)   \
    X(resets_sent)             \
    X(retransmissions)         \
    X(fast_recoveries)         \
    X(retransmission_timeouts) \
    X(window_probes)           \
    X(delayed_acks)            \
    X(challenge_acks)          \
    X(out_of_order_segments)   \
    X(time_wait_reused)        \
    X(time_wait_skipped)       \
    X(sends_without_memory)    \
    X(replies_lost)            \
    X(drop_truncated)          \
    X(drop_not_tcp)            \
    X(drop_bad_ip_header)      \
    X(drop_bad_address)        \
    X(drop_bad_tcp_header)     \
    X(drop_bad_checksum)       \
    X(drop_bad_flags)          \
    X(drop_bad_ack)            \
    X(drop_no_connection)      \
    X(drop_out_of_window)      \
    X(drop_duplicate)          \
    X(drop_old_timestamp)      \
    X(drop_time_wait)          \
    X(drop_backlog_full)       \
    X(drop_half_open_limit)    \
    X(drop_reassembly_limit)   \
    X(drop_no_memory)

/* How many there are now. */
#define TCP_GAUGES(X)      \
    X(current_connections) \
    X(current_half_open)   \
    X(current_time_wait)

struct tcp_counters {
#define AS_FIELD(name) uint64_t name;
    TCP_COUNTERS(AS_FIELD)
    TCP_GAUGES(AS_FIELD)
#undef AS_FIELD
};
