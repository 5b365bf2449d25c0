/* SPDX-License-Identifier: MIT */
/* Gathers the counters of the core, the workers and the pipeline under their names. */
#include "runtime/worker.h"

#define AS_NAME(name) #name,
const char *const worker_counter_names[COUNTER_COUNT] = {
    TCP_COUNTERS(AS_NAME) TCP_GAUGES(AS_NAME) WORKER_COUNTERS(AS_NAME) WORKER_READINGS(AS_NAME)};

void counters_read(struct pillion_worker *worker, uint64_t values[COUNTER_COUNT])
{
    union {
        struct {
            struct tcp_counters tcp;
            struct worker_counters worker;
        };
        uint64_t values[COUNTER_COUNT];
    } copy;

    struct io_counters io = worker->io->operations->counters(worker->io);
    copy.tcp = *tcp_counters(worker->tcp);
    copy.worker = worker->counters;
    copy.worker.current_memory_bytes = worker->arena->bytes_in_use;
    copy.worker.current_kernel_connections = worker->kernel_connection_count;
    copy.worker.current_port_leases = worker->leases.count;
    copy.worker.current_held_frames = worker->held_count;
    copy.worker.current_frames_out = io.frames_out;
    copy.worker.route_queries = worker->paths.route_queries;
    copy.worker.netlink_overruns = worker->paths.overruns;
    copy.worker.drop_socket_no_buffer = io.no_buffer;
    copy.worker.drop_socket_ring_full = io.ring_full;
    copy.worker.drop_not_sent = io.not_sent;
    copy.worker.checksums_offloaded = io.checksum_requests;
    copy.worker.multi_buffer_frames_sent = io.sent_in_pieces;
    memcpy(values, copy.values, sizeof(copy.values));
}

static void add_worker(struct pillion_worker *worker, uint64_t totals[COUNTER_COUNT])
{
    uint64_t values[COUNTER_COUNT];
    lock_take(&worker->lock);
    counters_read(worker, values);
    lock_release(&worker->lock);
    for (unsigned i = 0; i < COUNTER_COUNT; i++)
        totals[i] += values[i];
}

PUBLIC int pillion_counters(struct pillion *stack, struct pillion_counter *counters, int capacity)
{
    uint64_t totals[COUNTER_COUNT] = {0};
    for (unsigned i = 0; i < stack->worker_count && capacity > 0; i++)
        add_worker(stack->workers[i], totals);

    int count = COUNTER_COUNT + (stack->pipeline ? (int)pipeline_counter_count() : 0);
    for (int i = 0; i < count && i < capacity; i++) {
        if (i < COUNTER_COUNT) {
            counters[i] = (struct pillion_counter){worker_counter_names[i], totals[i]};
        } else {
            unsigned index = (unsigned)(i - COUNTER_COUNT);
            counters[i] = (struct pillion_counter){pipeline_counter_name(index),
                                                   pipeline_counter(stack->pipeline, index)};
        }
    }
    return count;
}
