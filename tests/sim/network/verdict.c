/* SPDX-License-Identifier: MIT */
/* Every session must have delivered all its bytes and ended well, or have a reason not to. */
#include "network/world.h"

/* The shortest of the stack's limits: on orphans, half-open entries and TIME_WAIT. */
#define PATIENCE SECONDS(60)

static const struct tcp_counters *counters_of(const struct application *application)
{
    return tcp_counters(application->host->stack);
}

static uint64_t start_of(const struct application *application)
{
    return application->host->world->plan.sessions[application->session].start;
}

static bool quit(const struct application *application)
{
    return application->plan->ending == END_CLOSE_EARLY || application->plan->ending == END_ABORT;
}

/* Both must connect at once, or the first SYN meets a closed port. */
static bool missed_simultaneous_open(const struct application *application)
{
    return application->host->world->plan.sessions[application->session].simultaneous &&
           application->opened_at != start_of(application);
}

/* A last ACK that is lost draws a reset if the peer's TIME_WAIT was skipped or is over. */
static bool may_lack_last_ack(const struct application *application)
{
    return counters_of(application->peer)->time_wait_skipped > 0 ||
           application->closed_at >= start_of(application) + PATIENCE;
}

static bool ended_well(const struct application *application)
{
    return application->closed_at != NEVER && !application->hung &&
           application->read == application->peer->plan->bytes &&
           (application->error == 0 || may_lack_last_ack(application));
}

static bool expired(const struct application *application)
{
    const struct application *peer = application->peer;
    if (application->opened_at == NEVER)
        return peer->left_an_orphan || peer->closed_at >= start_of(peer) + PATIENCE;
    return application->left_an_orphan && !application->hung &&
           counters_of(application)->connections_timed_out > 0 &&
           peer->closed_at >= application->closed_at + PATIENCE;
}

static void judge_session(struct world *world, const struct application *a)
{
    const struct application *b = a->peer;
    if (ended_well(a) && ended_well(b))
        world->reach->sessions_completed++;
    else if (quit(a) || quit(b) || missed_simultaneous_open(a) || missed_simultaneous_open(b))
        world->reach->sessions_quit++;
    else if (world->plan.severed)
        world->reach->sessions_severed++;
    else if (!world->plan.flawless && (expired(a) || expired(b)))
        world->reach->sessions_expired++;
    else
        world_fail(
            world,
            "session %u: host 0 read %u of %u bytes, error %d%s; host 1 read %u of %u, error %d%s",
            a->session, a->read, b->plan->bytes, a->error, a->hung ? ", and hung" : "", b->read,
            a->plan->bytes, b->error, b->hung ? ", and hung" : "");
}

static bool anyone_quit(const struct world *world)
{
    for (unsigned session = 0; session < world->plan.session_count; session++)
        if (quit(&world->hosts[0].applications[session]) ||
            quit(&world->hosts[1].applications[session]))
            return true;
    return false;
}

void judge_run(struct world *world)
{
    for (unsigned session = 0; session < world->plan.session_count; session++)
        judge_session(world, &world->hosts[0].applications[session]);

    if (!world->plan.flawless || anyone_quit(world))
        return;
    world->reach->flawless_runs++;
    for (unsigned i = 0; i < 2; i++) {
        const struct tcp_counters *counters = tcp_counters(world->hosts[i].stack);
        if (counters->retransmissions || counters->resets_sent || counters->out_of_order_segments)
            world_fail(world, "host %u saw trouble on a flawless link", i);
    }
}
