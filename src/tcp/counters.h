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
    X(connections_over_limit)  \
    X(connections_evicted)     \
    X(orphans_over_limit)      \
    X(fin_wait_2_over_limit)   \
    X(resets_sent)             \
    X(resets_withheld)         \
    X(retransmissions)         \
    X(fast_recoveries)         \
    X(retransmission_timeouts) \
    X(loss_probes)             \
    X(loss_probe_repairs)      \
    X(reorder_timeouts)        \
    X(lost_retransmissions)    \
    X(recoveries_undone)       \
    X(reordered_segments)      \
    X(dsacks_sent)             \
    X(dsacks_received)         \
    X(sacks_ignored)           \
    X(sacks_reneged)           \
    X(slow_start_exits)        \
    X(ecn_marks_received)      \
    X(ecn_reductions)          \
    X(pacing_waits)            \
    X(nagle_waits)             \
    X(receive_buffers_grown)   \
    X(icmp_errors)             \
    X(path_mtu_reductions)     \
    X(path_mtu_black_holes)    \
    X(path_mtu_restored)       \
    X(syn_cookies_sent)        \
    X(syn_cookies_accepted)    \
    X(keepalive_probes)        \
    X(window_probes)           \
    X(delayed_acks)            \
    X(challenge_acks)          \
    X(out_of_order_segments)   \
    X(out_of_order_expired)    \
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
    X(drop_bad_cookie)         \
    X(drop_bad_icmp)           \
    X(drop_reassembly_limit)   \
    X(drop_no_memory)

/* How many there are now. */
#define TCP_GAUGES(X)      \
    X(current_connections) \
    X(current_orphans)     \
    X(current_fin_wait_2)  \
    X(current_half_open)   \
    X(current_time_wait)

struct tcp_counters {
#define AS_FIELD(name) uint64_t name;
    TCP_COUNTERS(AS_FIELD)
    TCP_GAUGES(AS_FIELD)
#undef AS_FIELD
};
