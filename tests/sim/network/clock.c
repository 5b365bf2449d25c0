/* SPDX-License-Identifier: MIT */
/* The core has no hooks, so a number is brought near its wrap by choosing what time it is. */
#include "network/world.h"

static struct handshake handshake_at(const struct world *world, unsigned index, uint64_t now)
{
    static struct tcp_stack stack;
    struct flow flow = plan_flow(&world->plan, 0, index);
    stack.config = world->plan.hosts[index].config;
    stack.now = now;
    return stack_start_handshake(&stack, &flow, NULL);
}

/* When the first session would start its sequence numbers part of its stream short of 2^32. */
static uint64_t time_of_high_sequence(struct world *world, unsigned index)
{
    uint32_t bytes = world->plan.sessions[0].applications[index].bytes;
    uint32_t wanted = UINT32_MAX - (uint32_t)random_between(&world->random, 0, bytes);
    uint32_t first = handshake_at(world, index, 0).iss;
    return (wanted - first) / (handshake_at(world, index, 1).iss - first);
}

uint64_t clock_choose(struct world *world, unsigned index)
{
    /* Every 32-bit clock and sequence number comes round to the same value after this. */
    const uint64_t cycle = MILLISECONDS(1ULL << 32);
    const struct session_plan *first = &world->plan.sessions[0];
    uint64_t delay = world->plan.links[0].delay;
    uint64_t opens = first->start + (first->client == index || first->simultaneous ? 0 : delay);
    uint64_t soon = opens + random_between(&world->random, 0, 20 * delay);

    switch (world->plan.hosts[index].wrap) {
    case WRAP_SEQUENCE:
        return cycle + time_of_high_sequence(world, index) - opens;
    case WRAP_TIMESTAMP:
        return 2 * cycle - MILLISECONDS(handshake_at(world, index, 0).ts_offset) - soon;
    case WRAP_MICROSECONDS:
        return (1ULL << 32) - soon;
    case WRAP_MILLISECONDS:
        return cycle - soon;
    case WRAP_NOTHING:
        break;
    }
    return random_magnitude(&world->random, 0, 1ULL << 50);
}
