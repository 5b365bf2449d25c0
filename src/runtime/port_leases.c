/* SPDX-License-Identifier: MIT */
/* A worker's choice of a local port for each outgoing connection, and its leases on them. */
#include "runtime/worker.h"

#include <errno.h>

enum {
    /* No port is used twice before there are this many: peers and NATs remember a flow a while. */
    FRESH_PORTS = 1024,
    /* Flows that turn out to exist, before it takes another port. */
    BUSY_TRIES = 8,
    SEARCH_PAUSE_US = 1000000,
    /* A lease ends when two sweeps in a row find its port without a connection or a TIME_WAIT. */
    SWEEP_INTERVAL_US = 3000000,
    /* Giving a port back takes system calls, and frames must not wait for thousands. */
    RELEASES_AT_ONCE = 128,
    RELEASE_PAUSE_US = 1000,
};

enum lease_state {
    LEASE_NONE,
    LEASE_IDLE,
    LEASE_USED,
};

struct attempt {
    struct pillion_worker *worker;
    struct flow flow;
};

bool port_leases_init(struct pillion_worker *worker)
{
    struct port_leases *leases = &worker->leases;
    leases->span = FRESH_PORTS;
    leases->use = arena_reserve(worker->arena, sizeof(*leases->use));
    leases->states = arena_reserve(worker->arena, MAX_PORTS);
    tcp_count_port_use(worker->tcp, leases->use);
    return leases->use && leases->states;
}

static void note_lease(struct port_leases *leases, uint16_t port)
{
    leases->states[port] = LEASE_USED;
    leases->count++;
    leases->use->fell_idle = true; /* the connection may yet fail to start */
}

/* -EADDRINUSE if the flow exists. */
static int connect_leased(const struct attempt *attempt, uint16_t port)
{
    struct pillion_worker *worker = attempt->worker;
    struct flow flow = attempt->flow;
    flow.local_port = port;

    int number = handles_next(&worker->handles);
    struct tcp_connection *connection;
    int error = number < 0 ? -EMFILE : tcp_connect(worker->tcp, &flow, number, &connection);
    if (error)
        return error;
    if (unlikely(worker->has_outgoing_settings))
        tcp_configure(worker->tcp, connection, &worker->outgoing_settings);
    worker->leases.states[port] = LEASE_USED;
    handles_take(&worker->handles, HANDLE_CONNECTION)->connection = connection;
    return number;
}

/* Without `named`, the port was read from the rotation, which it may have left since. */
static int lease_and_connect(const struct attempt *attempt, uint16_t port, bool named)
{
    struct pillion_worker *worker = attempt->worker;
    struct pillion *stack = worker->stack;

    if (unlikely(worker->leases.states[port] == LEASE_NONE)) {
        lock_take(&stack->lock);
        int error = named || stack->local_ports.by_number[port].rotates
                        ? local_ports_lease(stack, port)
                        : -EADDRINUSE;
        lock_release(&stack->lock);
        if (error)
            return error;
        note_lease(&worker->leases, port);
    }
    return connect_leased(attempt, port);
}

static bool brings_replies_here(const void *context, uint16_t port)
{
    const struct attempt *attempt = context;
    struct flow flow = attempt->flow;
    flow.local_port = port;
    return owners_is_direct(&attempt->worker->stack->owners, &flow, attempt->worker->index);
}

static uint32_t rotation_size(const struct pillion_worker *worker)
{
    return atomic_load_explicit(&worker->stack->local_ports.rotation_size, memory_order_acquire);
}

/* -EXDEV if the replies would go elsewhere. */
static int try_place(const struct attempt *attempt, uint32_t place)
{
    const struct local_ports *ports = &attempt->worker->stack->local_ports;
    uint16_t port = atomic_load_explicit(&ports->rotation[place], memory_order_relaxed);
    return brings_replies_here(attempt, port) ? lease_and_connect(attempt, port, false) : -EXDEV;
}

/* Here and below, -EADDRINUSE means that no port would do. */
static int try_in_turn(const struct attempt *attempt, uint32_t busy_tries)
{
    struct port_leases *leases = &attempt->worker->leases;
    uint32_t size = rotation_size(attempt->worker);
    uint32_t span = min_u32(leases->span, size);

    for (uint32_t left = span; left > 0 && busy_tries > 0; left--) {
        if (++leases->cursor >= span)
            leases->cursor = 0;
        int result = try_place(attempt, leases->cursor);
        if (result != -EADDRINUSE && result != -EXDEV)
            return result;
        busy_tries -= result == -EADDRINUSE;
    }
    while (leases->span < size) {
        int result = try_place(attempt, leases->span++);
        if (result != -EADDRINUSE && result != -EXDEV)
            return result;
    }
    return -EADDRINUSE;
}

static int try_new_ports(const struct attempt *attempt, bool thorough)
{
    struct pillion_worker *worker = attempt->worker;
    struct port_leases *leases = &worker->leases;
    uint64_t *due = thorough ? &leases->thorough_search_due : &leases->quick_search_due;
    int result = -EADDRINUSE;

    while (result == -EADDRINUSE) {
        lock_take(&worker->stack->lock);
        uint16_t port =
            local_ports_lease_new(worker->stack, thorough, brings_replies_here, attempt);
        lock_release(&worker->stack->lock);
        if (port == 0) {
            *due = worker->now + SEARCH_PAUSE_US;
            break;
        }
        note_lease(leases, port);
        leases->span = max_u32(leases->span, rotation_size(worker));
        result = connect_leased(attempt, port);
    }
    return result;
}

/* The cheap ways come first. */
static int connect_from_any_port(const struct attempt *attempt)
{
    const struct pillion_worker *worker = attempt->worker;
    const struct port_leases *leases = &worker->leases;
    bool may_search = worker->now >= leases->quick_search_due;
    bool wants_fresh = may_search && leases->count < FRESH_PORTS / worker->stack->worker_count;

    int result = wants_fresh ? -EADDRINUSE : try_in_turn(attempt, BUSY_TRIES);
    if (result == -EADDRINUSE && may_search)
        result = try_new_ports(attempt, false);
    if (result == -EADDRINUSE)
        result = try_in_turn(attempt, MAX_PORTS);
    if (result == -EADDRINUSE)
        result = try_new_ports(attempt, worker->now >= leases->thorough_search_due);
    return result == -EADDRINUSE ? -EADDRNOTAVAIL : result;
}

int port_leases_connect(struct pillion_worker *worker, struct flow flow)
{
    const struct attempt attempt = {worker, flow};
    if (likely(flow.local_port == 0))
        return connect_from_any_port(&attempt);
    if (stack_flow_owner(worker->stack, &flow) != worker->index)
        return -EXDEV;
    return lease_and_connect(&attempt, flow.local_port, true);
}

/* True if it ended the lease. */
static bool review_lease(struct pillion_worker *worker, uint16_t port)
{
    struct port_leases *leases = &worker->leases;
    if (leases->use->entries[port] > 0) {
        leases->states[port] = LEASE_USED;
        return false;
    }
    if (leases->states[port] == LEASE_USED) {
        leases->states[port] = LEASE_IDLE;
        leases->use->fell_idle = true;
        return false;
    }
    leases->states[port] = LEASE_NONE;
    leases->count--;
    lock_take(&worker->stack->lock);
    local_ports_end_lease(worker->stack, port);
    lock_release(&worker->stack->lock);
    return true;
}

static bool has_sweeping_to_do(const struct port_leases *leases)
{
    return leases->count > 0 && (leases->use->fell_idle || leases->sweep_cursor > 0);
}

void port_leases_sweep(struct pillion_worker *worker)
{
    struct port_leases *leases = &worker->leases;
    if (!has_sweeping_to_do(leases) || worker->now < leases->sweep_due)
        return;
    if (leases->sweep_cursor == 0)
        leases->use->fell_idle = false;

    for (unsigned ended = 0; leases->sweep_cursor < MAX_PORTS && leases->count > 0;) {
        uint16_t port = (uint16_t)leases->sweep_cursor++;
        if (leases->states[port] != LEASE_NONE && review_lease(worker, port) &&
            ++ended == RELEASES_AT_ONCE && leases->count > 0) {
            worker->chores_due = worker->now + RELEASE_PAUSE_US;
            return;
        }
    }
    leases->sweep_cursor = 0;
    leases->sweep_due = worker->now + SWEEP_INTERVAL_US;
    leases->span = max_u32(leases->span / 2, FRESH_PORTS);
}

uint64_t port_leases_deadline(const struct pillion_worker *worker)
{
    const struct port_leases *leases = &worker->leases;
    if (!has_sweeping_to_do(leases))
        return NEVER;
    return leases->sweep_due > worker->chores_due ? leases->sweep_due : worker->chores_due;
}
