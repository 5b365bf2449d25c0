/* SPDX-License-Identifier: MIT */
/* A worker's limits: their sizes, and the warning when one is first reached. */
#include "runtime/worker.h"

enum {
    /* For each MiB of a worker's memory. All full, they take under a fifth of it, buffers aside. */
    HALF_OPEN_PER_MIB = 64,
    ORPHANS_PER_MIB = 128,
    FIN_WAIT_2_PER_MIB = 128,
    TIME_WAIT_PER_MIB = 256,
    /* They cost a worker about a hundredth of its time. */
    STRAY_RESETS_A_SECOND = 5000,
};

/* The least memory, 16 MiB, leaves each at 1024 or more. */
static uint32_t scaled(const struct pillion_options *options, uint32_t per_mib)
{
    return (uint32_t)min_u64((options->worker_memory >> 20) * per_mib, INT32_MAX);
}

void limits_choose(struct tcp_config *config, const struct pillion_options *options)
{
    config->max_connections = (uint32_t)options->max_connections;
    config->max_half_open = scaled(options, HALF_OPEN_PER_MIB);
    config->max_orphans = scaled(options, ORPHANS_PER_MIB);
    config->max_fin_wait_2 = scaled(options, FIN_WAIT_2_PER_MIB);
    config->max_time_wait = scaled(options, TIME_WAIT_PER_MIB);
    config->max_stray_resets = STRAY_RESETS_A_SECOND;
}

enum limit {
    LIMIT_MEMORY,
    LIMIT_CONNECTIONS,
    LIMIT_BACKLOG,
    LIMIT_HALF_OPEN,
    LIMIT_CLOSED,
    LIMIT_TIME_WAIT,
    LIMIT_COUNT
};

static const char *const warnings[LIMIT_COUNT] = {
    [LIMIT_MEMORY] = "is out of memory, so it drops data and holds sends back: raise its memory "
                     "limit, or lower the connection limit or the buffer sizes",
    [LIMIT_CONNECTIONS] = "is at its connection limit, and refuses new ones: raise that limit or "
                          "its memory limit, or use more workers",
    [LIMIT_BACKLOG] = "has a full accept queue, so new clients must wait: accept sooner, raise "
                      "the backlog, or use more workers",
    [LIMIT_HALF_OPEN] = "has too many unfinished handshakes, and answers with SYN cookies: unless "
                        "this is a SYN flood, raise the backlog and its memory limit",
    [LIMIT_CLOSED] = "has too many closed connections that wait for their peers, and gives the "
                     "stalest up: raise its memory limit",
    [LIMIT_TIME_WAIT] = "has no room for more connections in TIME_WAIT, and skips that state: "
                        "raise its memory limit, or let the peers close first",
};

static unsigned limits_reached(const struct tcp_counters *counted)
{
    bool memory =
        counted->drop_no_memory || counted->sends_without_memory || counted->connections_evicted;
    bool closed = counted->orphans_over_limit || counted->fin_wait_2_over_limit;
    return memory << LIMIT_MEMORY | (counted->connections_over_limit > 0) << LIMIT_CONNECTIONS |
           (counted->drop_backlog_full > 0) << LIMIT_BACKLOG |
           (counted->syn_cookies_sent > 0) << LIMIT_HALF_OPEN | closed << LIMIT_CLOSED |
           (counted->time_wait_skipped > 0) << LIMIT_TIME_WAIT;
}

void limits_report(struct pillion_worker *worker)
{
    atomic_uint *reported = &worker->stack->reported_limits;
    unsigned reached = limits_reached(tcp_counters(worker->tcp)) |
                       (worker->counters.kernel_connections_over_limit > 0) << LIMIT_CONNECTIONS;
    if (likely(!reached) || !(reached & ~atomic_load_explicit(reported, memory_order_relaxed)))
        return;
    unsigned fresh = reached & ~atomic_fetch_or(reported, reached);
    for (unsigned limit = 0; limit < LIMIT_COUNT; limit++)
        if (fresh >> limit & 1)
            stack_log(worker->stack, PILLION_LOG_WARNING, "worker %u %s", worker->index,
                      warnings[limit]);
}
