/* SPDX-License-Identifier: MIT */
#include "network/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Time for a few of the longest time-outs, and well short of a connection's giving up. */
#define LONGEST_STALL SECONDS(500)

/* Each frame takes a step or two, so only stacks that answer each other for ever get here. */
enum {
    MAX_STEPS = 5000000
};

void world_fail(const struct world *world, const char *format, ...)
{
    va_list arguments;
    fflush(stdout);
    fprintf(stderr, "At %.6f s: ", (double)world->now / 1e6);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(EXIT_FAILURE);
}

static void run_until_quiet(struct world *world)
{
    for (unsigned steps = 0; steps < MAX_STEPS; steps++) {
        uint64_t next[] = {host_next_step(&world->hosts[0]), host_next_step(&world->hosts[1])};
        uint64_t earliest = min_u64(next[0], next[1]);
        if (earliest == NEVER)
            return;
        if (earliest > world->now)
            world->now = earliest;
        if (world->now > world->plan.calm_from + LONGEST_STALL &&
            world->now > world->last_progress + LONGEST_STALL)
            world_fail(world, "the link has healed, and nothing makes progress");
        for (unsigned i = 0; i < 2; i++)
            if (next[i] <= world->now)
                host_step(&world->hosts[i]);
    }
    world_fail(world, "the stacks never go quiet");
}

/* Without keep-alive, an end whose peer has gone unheard waits for ever. */
static void close_what_is_left(struct world *world, struct host *host)
{
    tcp_advance(host->stack, host->clock_offset + world->now);
    for (unsigned session = 0; session < world->plan.session_count; session++) {
        struct application *application = &host->applications[session];
        if (application->connection) {
            application->hung = true;
            application_close(application);
        }
    }
}

void world_run(uint64_t seed, struct reach *reach, bool traces)
{
    static struct world world;
    world = (struct world){.random = {seed}, .reach = reach, .traces = traces};
    plan_draw(&world.plan, &world.random);
    reach->ipv4_runs += ip_is_v4(&world.plan.hosts[0].address);
    reach->ipv6_runs += !ip_is_v4(&world.plan.hosts[0].address);

    for (unsigned i = 0; i < 2; i++) {
        world.links[i] =
            (struct one_way_link){.plan = &world.plan.links[i], .random = &world.random};
        host_start(&world, i);
    }
    run_until_quiet(&world);
    for (unsigned i = 0; i < 2; i++)
        close_what_is_left(&world, &world.hosts[i]);
    run_until_quiet(&world);

    judge_run(&world);
    for (unsigned i = 0; i < 2; i++) {
        host_finish(&world.hosts[i]);
        link_free(&world.links[i]);
    }
}
