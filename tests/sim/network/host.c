/* SPDX-License-Identifier: MIT */
/* A stack, driven as a worker drives it: the time, frames in, events, frames out. */
#include "network/world.h"

#include <stdlib.h>

enum {
    MAX_BATCH = 64,
    MAX_PIECES = 6,
    LONGEST_HEADERS = ETHERNET_HEADER + IPV6_HEADER + 40,
};

void host_start(struct world *world, unsigned index)
{
    struct host *host = &world->hosts[index];
    const struct host_plan *plan = &world->plan.hosts[index];

    host->world = world;
    host->plan = plan;
    host->index = index;
    host->mtu = plan->config.mtu;
    host->clock_offset = clock_choose(world, index);
    host->arena = arena_map(plan->slabs);
    host->stack = tcp_create(host->arena, &plan->config, host->clock_offset);
    if (!host->stack)
        world_fail(world, "%u slabs do not hold a stack", plan->slabs);
    host->listener =
        tcp_listen(host->stack, &plan->address, LISTENING_PORT, plan->backlog, LISTENER_TOKEN);
    for (unsigned session = 0; session < world->plan.session_count; session++)
        application_init(host, session);
}

static uint64_t if_ahead(const struct host *host, uint64_t time)
{
    return time > host->world->now ? time : NEVER;
}

uint64_t host_next_step(const struct host *host)
{
    const struct world *world = host->world;
    if (tcp_has_output(host->stack) || tcp_has_events(host->stack))
        return world->now;

    uint64_t deadline = tcp_deadline(host->stack);
    uint64_t next = deadline == NEVER ? NEVER : deadline - min_u64(deadline, host->clock_offset);
    next = min_u64(next, link_next_arrival(&world->links[!host->index]));
    next = min_u64(next, if_ahead(host, host->plan->famine.start));
    next = min_u64(next, host->starving ? host->plan->famine.end : NEVER);
    next = min_u64(next, host->may_accept ? host->plan->accepts_from : NEVER);
    for (unsigned session = 0; session < world->plan.session_count; session++)
        next = min_u64(next, application_next_step(&host->applications[session]));
    return next;
}

static void advance(struct host *host)
{
    struct world *world = host->world;
    uint64_t before = host->stack->now;
    uint32_t before_ms = host->stack->now_ms;
    bool busy = host->stack->counters.current_connections > 0;

    if (world->now >= world->plan.mtu_changes_at && host->mtu != world->plan.new_mtu) {
        host->mtu = world->plan.new_mtu;
        tcp_set_mtu(host->stack, host->mtu);
    }
    tcp_advance(host->stack, host->clock_offset + world->now);
    world->reach->microsecond_wraps += busy && (uint32_t)host->stack->now < (uint32_t)before;
    world->reach->millisecond_wraps += busy && host->stack->now_ms < before_ms;
}

static void follow_famine(struct host *host)
{
    struct tcp_stack *stack = host->stack;
    bool starving = period_contains(host->plan->famine, host->world->now);
    if (starving == host->starving)
        return;
    host->starving = starving;
    hoard_release(&host->hoard);
    if (!starving)
        return;

    uint32_t chosen = host->plan->starved_pools;
    const size_t classes = sizeof(stack->chunks.by_class) / sizeof(struct pool);
    for (size_t i = classes; i-- > 0; chosen >>= 1)
        if (chosen & 1)
            hoard_take_all(&host->hoard, &stack->chunks.by_class[i]);
    struct pool *others[] = {&stack->connection_pool, &stack->half_open_pool,
                             &stack->time_wait_pool,  &stack->flight_pool,
                             &stack->reply_pool,      NULL};
    for (struct pool **pool = others; *pool; pool++, chosen >>= 2)
        if ((chosen & 3) == 3)
            hoard_take_all(&host->hoard, *pool);
}

/* Each piece is an allocation of its own, so that a sanitizer sees any read beyond it. */
static unsigned cut(struct host *host, const struct flying_frame *frame, struct piece *pieces)
{
    unsigned count = 0;
    for (uint32_t at = 0; at < frame->length; at += pieces[count++].length) {
        uint32_t length = frame->length - at;
        if (host->plan->in_pieces && count < MAX_PIECES - 1) {
            uint32_t least = at == 0 ? LONGEST_HEADERS : 1;
            length = min_u32(length, random_magnitude(&host->world->random, least, 4096));
        }
        pieces[count] = (struct piece){exact_copy(frame->data + at, length), length};
    }
    host->world->reach->frames_in_pieces += count > 1;
    return count;
}

static void take_frame(struct host *host, const struct flying_frame *frame)
{
    struct piece pieces[MAX_PIECES];
    struct segment segment;
    unsigned count = cut(host, frame, pieces);

    if (tcp_parse(host->stack, &segment, pieces, count)) {
        trace_frame(host, "gets ", &segment);
        if (!tcp_input_known(host->stack, &segment))
            tcp_input_unknown(host->stack, &segment);
    }
    for (unsigned i = 0; i < count; i++)
        free((void *)pieces[i].data);
}

static void receive(struct host *host)
{
    struct world *world = host->world;
    struct one_way_link *link = &world->links[!host->index];

    for (unsigned i = 0; i < host->plan->batch && link_next_arrival(link) <= world->now; i++) {
        struct flying_frame frame = link_take(link);
        if (frame.length <= ETHERNET_HEADER + host->mtu)
            take_frame(host, &frame);
        else
            world->reach->frames_over_new_mtu++;
        free(frame.data);
    }
}

static void take_events(struct host *host)
{
    uint32_t token;
    while (tcp_next_event(host->stack, &token)) {
        if (token == LISTENER_TOKEN)
            host->may_accept = true;
        else if (host->applications[token].connection)
            host->applications[token].has_event = true;
        else
            world_fail(host->world, "an event for session %u, which holds no connection", token);
    }
    if (tcp_can_accept(host->listener) && !host->may_accept)
        world_fail(host->world, "a connection can be accepted, and no event said so");
}

static void accept_all(struct host *host)
{
    while (tcp_can_accept(host->listener)) {
        /* The token is needed before the connection is handed out. */
        struct link *first = host->listener->accept_queue.next;
        struct flow flow = container_of(first, struct tcp_connection, event.link)->entry.flow;
        unsigned session = flow.remote_port - FIRST_CLIENT_PORT;
        application_adopt(&host->applications[session], tcp_accept(host->listener, session));
    }
    host->may_accept = false;
}

static void transmit(struct host *host)
{
    static uint8_t buffers[MAX_BATCH][ETHERNET_HEADER + MAX_MTU];
    struct tcp_frame frames[MAX_BATCH];
    struct world *world = host->world;

    for (unsigned i = 0; i < host->plan->batch; i++)
        frames[i].data = buffers[i];
    unsigned count = tcp_output(host->stack, frames, host->plan->batch);
    if (count < host->plan->batch && tcp_has_output(host->stack))
        world_fail(world, "tcp_output stopped short with frames still ready");
    for (unsigned i = 0; i < count; i++) {
        observe_frame(host, frames[i].data, frames[i].length);
        link_send(&world->links[host->index], world->now, frames[i].data, frames[i].length);
    }
}

void host_step(struct host *host)
{
    struct world *world = host->world;

    advance(host);
    follow_famine(host);
    receive(host);
    take_events(host);
    if (host->may_accept && world->now >= host->plan->accepts_from)
        accept_all(host);
    for (unsigned session = 0; session < world->plan.session_count; session++) {
        observe_events(&host->applications[session]);
        application_step(&host->applications[session]);
    }
    transmit(host);

    const char *fault = stack_fault(host->stack);
    if (fault)
        world_fail(world, "on host %u, this does not hold: %s", host->index, fault);
    for (unsigned session = 0; session < world->plan.session_count; session++)
        observe_connection(&host->applications[session]);
}

void host_finish(struct host *host)
{
    struct reach *reach = host->world->reach;
    const struct tcp_counters *counters = tcp_counters(host->stack);

    tcp_stop_listening(host->stack, host->listener);
    if (!tcp_release_listener(host->stack, host->listener))
        world_fail(host->world, "host %u's listener still counts connections", host->index);
    const char *fault = leftover_fault(host->stack, host->arena);
    if (fault)
        world_fail(host->world, "host %u ends without: %s", host->index, fault);

#define ADD(name) reach->name += counters->name;
    REACHED_COUNTERS(ADD)
#undef ADD
    reach->arenas_filled_by_traffic += !host->plan->starved_pools && counters->drop_no_memory > 0;
    arena_unmap(host->arena);
}
