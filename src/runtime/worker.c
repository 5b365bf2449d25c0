/* SPDX-License-Identifier: MIT */
/* Builds a worker in its arena, and takes it down. */
#include "runtime/worker.h"

#include "io/packet.h"
#include "io/xsk.h"
#include "runtime/kernel_connection.h"
#include "runtime/kernel_io.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

enum {
    HUGE_PAGE = 2 << 20,
    HOT_START = 2 * HUGE_PAGE,
    HOT_END = 4 * HUGE_PAGE,
};

static void *reserve_in_arena(void *arena, size_t size)
{
    return arena_reserve(arena, size);
}

uint32_t worker_mtu(const struct pillion_worker *worker)
{
    return min_u32(worker->paths.device.mtu,
                   worker->stack->frame_size - XSK_HEADROOM - ETHERNET_HEADER);
}

static void explain_socket_failure(const struct pillion *stack, int error,
                                   const struct xsk_config *config,
                                   const struct xsk_outcome *outcome)
{
    const char *name = stack->device.name;
    struct rlimit limit = {0};

    if (error == -EBUSY) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "queue %d of %s is busy: another AF_XDP socket is bound to it. Stop the program "
                  "that holds it (ss --xdp -ap shows it), or use another interface",
                  outcome->failed_queue, name);
    } else if (error == -EPERM || error == -EACCES) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "no permission to open an AF_XDP socket: run as root, or grant CAP_NET_RAW");
    } else if (error == -EAFNOSUPPORT) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "this kernel has no AF_XDP: use one built with CONFIG_XDP_SOCKETS");
    } else if (error == -ENOBUFS && outcome->failed_queue < 0) {
        getrlimit(RLIMIT_MEMLOCK, &limit);
        stack_log(stack, PILLION_LOG_ERROR,
                  "each of %u workers locks %zu bytes, and all of this user's programs together "
                  "may lock %llu: raise the limit (ulimit -l), or grant CAP_IPC_LOCK",
                  stack->worker_count, outcome->locked_bytes, (unsigned long long)limit.rlim_cur);
    } else if (error == -ENOMEM && outcome->failed_queue < 0) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "no memory for a worker's %zu bytes of frames: raise its memory limit, or use "
                  "more workers or fewer queues",
                  outcome->locked_bytes);
    } else if (config->copy_policy == XSK_REQUIRE_ZERO_COPY && outcome->failed_queue >= 0) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "the driver of %s refuses zero-copy AF_XDP (%s): allow copy mode, or use another "
                  "interface",
                  name, strerror(-error));
    } else {
        stack_log(stack, PILLION_LOG_ERROR,
                  "cannot open an AF_XDP socket on %s: %s. The kernel's log may say more", name,
                  strerror(-error));
    }
}

static void report_mode(struct pillion *stack, const struct xsk_outcome *outcome)
{
    stack_log(stack, PILLION_LOG_INFO, "%s: %s XDP, %s, %u queue%s, %u worker%s",
              stack->device.name,
              pipeline_mode(stack->pipeline) == PIPELINE_NATIVE ? "native" : "generic",
              outcome->zero_copy ? "zero-copy" : "copy mode (no zero-copy here)",
              stack->queue_count, stack->queue_count == 1 ? "" : "s", stack->worker_count,
              stack->worker_count == 1 ? "" : "s");
}

/* The stack's queues are dealt out to its workers in turn. */
static int open_queues(struct pillion_worker *worker, struct io_memory memory,
                       const struct pillion_options *options)
{
    struct pillion *stack = worker->stack;
    struct xsk_config config = {
        .ifindex = stack->device.index,
        .first_queue = stack->first_queue + worker->index,
        .queue_stride = stack->worker_count,
        .queue_count = (stack->queue_count - worker->index - 1) / stack->worker_count + 1,
        .frame_size = stack->frame_size,
    };
    if (options->flags & PILLION_REQUIRE_ZERO_COPY)
        config.copy_policy = XSK_REQUIRE_ZERO_COPY;
    else if (pipeline_mode(stack->pipeline) == PIPELINE_GENERIC)
        config.copy_policy = XSK_COPY;

    struct xsk_outcome outcome;
    int error = xsk_open(&config, memory, &worker->io, &outcome);
    if (error) {
        explain_socket_failure(stack, error, &config, &outcome);
        return error;
    }
    stack->frames_are_limited |= !outcome.multi_buffer;
    if (worker->index == 0)
        report_mode(stack, &outcome);
    return 0;
}

static int open_io(struct pillion_worker *worker, const struct pillion_options *options)
{
    struct pillion *stack = worker->stack;
    struct io_memory memory = {reserve_in_arena, worker->arena};
    if (!stack->pipeline) {
        worker->io = kernel_io();
        return 0;
    }
    if (worker->index < stack->queue_count)
        return open_queues(worker, memory, options);

    int error = packet_open(stack->device.index, stack->frame_size, memory, &worker->io);
    if (error)
        stack_log(
            stack, PILLION_LOG_ERROR,
            "worker %u has no queue, and cannot open a packet socket instead: %s. Use at most "
            "%u workers",
            worker->index, strerror(-error), stack->queue_count);
    return error;
}

static int open_descriptors(struct pillion_worker *worker)
{
    worker->kick = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    worker->kernel_events = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event notices = {.events = EPOLLIN, .data.u32 = KERNEL_EVENT_NOTICES};
    if (worker->kick < 0 || worker->kernel_events < 0 ||
        (worker->stack->pipeline && epoll_ctl(worker->kernel_events, EPOLL_CTL_ADD,
                                              paths_descriptor(&worker->paths), &notices)))
        return -errno;

    struct io *io = worker->io;
    worker->polls =
        arena_reserve(worker->arena, (POLL_SOCKETS + io->queue_count) * sizeof(struct pollfd));
    if (!worker->polls)
        return -ENOMEM;
    worker->polls[POLL_KICK] = (struct pollfd){.fd = worker->kick, .events = POLLIN};
    worker->polls[POLL_KERNEL] = (struct pollfd){.fd = worker->kernel_events, .events = POLLIN};

    struct pillion *stack = worker->stack;
    int error = 0;
    for (unsigned i = 0; i < io->queue_count && !error; i++) {
        int socket = io->operations->descriptor(io, i);
        worker->polls[POLL_SOCKETS + i] = (struct pollfd){.fd = socket, .events = POLLIN};
        unsigned queue = stack->first_queue + worker->index + i * stack->worker_count;
        error = pipeline_add_socket(stack->pipeline, queue, socket);
    }
    return error;
}

static int start_tcp(struct pillion_worker *worker, const struct pillion_options *options)
{
    struct pillion *stack = worker->stack;
    struct tcp_config config;
    if (getentropy(&config, sizeof(config)) < 0)
        return -errno;
    int error =
        stack->pipeline ? paths_open(&worker->paths, stack->device.index, &config.table_key) : 0;
    if (error)
        return error;
    config.mtu = worker_mtu(worker);
    limits_choose(&config, options);
    config.trust_unfinished_checksums = stack->pipeline && device_is_virtual(stack->device.name);

    worker->now = monotonic_microseconds();
    worker->tcp = tcp_create(worker->arena, &config, worker->now);
    if (!worker->tcp || !handles_init(&worker->handles, worker->arena) || !port_leases_init(worker))
        return -ENOMEM;
    if (stack->worker_count > 1) {
        worker->inbox = arena_reserve(worker->arena, sizeof(struct inbox));
        if (!worker->inbox)
            return -ENOMEM;
    }
    worker->outgoing_settings = tcp_default_settings();
    egress_init(worker);
    kernel_connections_init(worker, options->max_connections);
    return 0;
}

/*
 * Every packet touches a dozen places in the first slabs and at the arena's end, which holds the
 * frames and the worker itself. Huge pages there spare as many TLB misses, which count most just
 * after a sleep. Elsewhere they would make each first touch cost 2 MiB.
 */
static void choose_page_sizes(uint8_t *memory, size_t size)
{
    madvise(memory, size, MADV_NOHUGEPAGE);
    madvise(memory, HOT_START, MADV_HUGEPAGE);
    madvise(memory + size - HOT_END, HOT_END, MADV_HUGEPAGE);
}

/* Aligned to huge pages at both ends, which older kernels do not do by themselves. */
static void *map_arena(size_t size)
{
    uint8_t *memory = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)memory % HUGE_PAGE;
    if (lead > 0)
        munmap(memory, lead);
    munmap(memory + lead + size, HUGE_PAGE - lead);
    choose_page_sizes(memory + lead, size);
    return memory + lead;
}

int worker_create(struct pillion *stack, unsigned index, const struct pillion_options *options)
{
    size_t size = options->worker_memory / HUGE_PAGE * HUGE_PAGE;
    void *memory = map_arena(size);
    if (!memory) {
        stack_log(
            stack, PILLION_LOG_ERROR,
            "cannot map %zu bytes for a worker: raise the address-space limit (ulimit -v), or "
            "lower the worker's memory limit",
            size);
        return -ENOMEM;
    }

    struct arena *arena = arena_create(memory, size);
    struct pillion_worker *worker = arena_reserve(arena, sizeof(*worker));
    worker->stack = stack;
    worker->index = index;
    worker->arena = arena;
    worker->arena_size = size;
    worker->kick = worker->kernel_events = worker->standby.timer = -1;
    worker->foreign_loop = worker->foreign_bell = -1;
    stack->workers[index] = worker;

    int error = open_io(worker, options);
    if (error)
        return error;
    error = start_tcp(worker, options);
    if (!error)
        error = open_descriptors(worker);
    if (error)
        stack_log(stack, PILLION_LOG_ERROR,
                  "cannot set up worker %u: %s. Check the limits on memory and descriptors", index,
                  strerror(-error));
    return error;
}

void worker_destroy(struct pillion_worker *worker)
{
    const int descriptors[] = {worker->kick, worker->kernel_events, worker->standby.timer,
                               worker->foreign_loop, worker->foreign_bell};
    for (size_t i = 0; i < sizeof(descriptors) / sizeof(*descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    if (worker->io)
        worker->io->operations->close(worker->io);
    paths_close(&worker->paths);

    ASAN_UNPOISON_MEMORY_REGION(worker->arena->base, worker->arena->slabs_cut * SLAB_SIZE);
    munmap(worker->arena->base, worker->arena_size);
}

PUBLIC struct pillion_worker *pillion_worker(struct pillion *stack, unsigned index)
{
    return index < stack->worker_count ? stack->workers[index] : NULL;
}

PUBLIC int pillion_pin(struct pillion_worker *worker)
{
    const cpu_set_t *allowed = &worker->stack->cpus;
    int skip = (int)worker->index % CPU_COUNT(allowed);
    int cpu = 0;
    while (!CPU_ISSET(cpu, allowed) || skip-- > 0)
        cpu++;

    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    return sched_setaffinity(0, sizeof(one), &one) < 0 ? -errno : 0;
}
