/* SPDX-License-Identifier: MIT */
/* Draws go in statements of their own: C leaves the order within an initialiser to the compiler. */
#include "network/plan.h"

#include "tcp/stack.h"

/* Each kind stresses something that the others would drown out. */
enum workload {
    WORKLOAD_BULK,
    WORKLOAD_FEW,
    WORKLOAD_CROWD,
    WORKLOAD_HEAVY_CROWD, /* more data than the arenas hold */
};

static enum workload draw_workload(struct random *random)
{
    uint64_t roll = random_between(random, 0, 99);
    if (roll < 93)
        return roll < 25 ? WORKLOAD_BULK : WORKLOAD_FEW;
    return roll < 98 ? WORKLOAD_CROWD : WORKLOAD_HEAVY_CROWD;
}

static unsigned draw_chance(struct random *random, unsigned percent_of_links, unsigned most)
{
    return random_percent(random, percent_of_links) ? random_magnitude(random, 2, most) : 0;
}

static struct period draw_period(struct random *random, uint64_t latest_start, uint64_t longest)
{
    uint64_t start = random_between(random, 0, latest_start);
    return (struct period){start, start + random_magnitude(random, MILLISECONDS(1), longest)};
}

static void draw_impairments(struct link_plan *link, struct random *random)
{
    if (random_percent(random, 50)) {
        link->bytes_per_ms = random_magnitude(random, 250, 1000000);
        link->queue_bytes = random_between(random, 2 * MAX_MTU, 200000);
    }
    link->heals_at = random_magnitude(random, MILLISECONDS(100), SECONDS(15));
    link->loss = draw_chance(random, 70, 300);
    link->loss_burst = random_percent(random, 25) ? 8 : 1;
    link->reordering = draw_chance(random, 40, 400);
    link->duplication = draw_chance(random, 30, 300);
    link->corruption = draw_chance(random, 30, 100);
    link->max_lateness = random_magnitude(random, 10, SECONDS(2));
    if (random_percent(random, 20))
        link->outage = draw_period(random, 20 * link->delay, SECONDS(10));
}

static void draw_links(struct plan *plan, struct random *random)
{
    struct link_plan shared = {.delay = random_magnitude(random, 5, MILLISECONDS(80))};
    shared.stripped_options |= random_percent(random, 25) ? OPTION_TIMESTAMPS : 0;
    shared.stripped_options |= random_percent(random, 20) ? OPTION_WINDOW_SCALE : 0;
    shared.clamped_mss =
        random_percent(random, 10) ? random_between(random, 200, 1400) : UINT16_MAX;

    for (unsigned i = 0; i < 2; i++) {
        struct link_plan *link = &plan->links[i];
        *link = shared;
        if (!plan->flawless)
            draw_impairments(link, random);
        if (plan->severed)
            link->outage = (struct period){8 * shared.delay, SECONDS(2000)};
        if (plan->calm_from < link->heals_at)
            plan->calm_from = link->heals_at;
        if (plan->calm_from < link->outage.end)
            plan->calm_from = link->outage.end;
    }
}

static uint32_t draw_mtu(struct random *random, bool v4)
{
    if (random_percent(random, 50))
        return 1500;
    return random_percent(random, 25) ? MAX_MTU
                                      : random_magnitude(random, v4 ? TCP_MIN_MTU : 1280, MAX_MTU);
}

static void draw_shortages(const struct plan *plan, struct host_plan *host, struct random *random)
{
    uint32_t sessions = plan->session_count;
    if (random_percent(random, 25)) {
        host->backlog = random_between(random, sessions / 4 + 1, sessions);
        host->accepts_from = random_magnitude(random, 1, SECONDS(3));
    }
    if (random_percent(random, 15))
        host->config.max_half_open = random_between(random, sessions / 3 + 1, sessions);
    if (random_percent(random, 10))
        host->config.max_time_wait = random_between(random, 0, sessions);
    if (random_percent(random, 15)) {
        host->slabs = random_between(random, 11, 20);
        host->famine = draw_period(random, 10 * plan->links[0].delay, SECONDS(3));
        host->starved_pools = (uint32_t)random_next(random);
        host->starved_pools |= (uint32_t)random_next(random);
    }
}

static void draw_host(struct plan *plan, unsigned index, bool v4, struct random *random)
{
    struct host_plan *host = &plan->hosts[index];
    uint8_t last = (uint8_t)(index + 1);
    host->address = v4 ? ip_from_v4((uint8_t[]){198, 18, 0, last})
                       : ip_from_v6((uint8_t[16]){0xfd, [15] = last});
    random_fill(random, &host->config.sequence_key, sizeof(host->config.sequence_key));
    random_fill(random, &host->config.table_key, sizeof(host->config.table_key));
    host->config.mtu = draw_mtu(random, v4);
    host->config.max_half_open = MAX_SESSIONS;
    host->config.max_time_wait = MAX_SESSIONS;
    host->backlog = MAX_SESSIONS;
    host->slabs = 64;
    host->wrap = random_between(random, WRAP_NOTHING, WRAP_MILLISECONDS);
    host->batch = random_magnitude(random, 1, 64);
    host->in_pieces = random_percent(random, 30);
    if (!plan->flawless)
        draw_shortages(plan, host, random);
}

static uint32_t draw_size(struct random *random, enum workload workload)
{
    if (workload == WORKLOAD_HEAVY_CROWD)
        return random_between(random, 40000, 160000);
    if (random_percent(random, 10))
        return 0;
    if (workload == WORKLOAD_BULK)
        return random_magnitude(random, 30000, 1500000);
    return random_magnitude(random, 1, workload == WORKLOAD_FEW ? 200000 : 8000);
}

static void draw_habits(struct application_plan *application, uint32_t incoming,
                        struct random *random)
{
    /* No fewer bytes a call than keeps the run short. */
    application->max_write = random_magnitude(random, application->bytes / 200 + 1, 100000);
    application->max_read = random_magnitude(random, incoming / 200 + 1, 100000);
    if (random_percent(random, 40))
        application->receive_limit =
            random_magnitude(random, TCP_MIN_BUFFER + incoming / 50, TCP_MAX_RECEIVE_BUFFER);
    if (random_percent(random, 25))
        application->send_limit = random_magnitude(random, TCP_MIN_BUFFER, 500000);
    application->zero_copy_percent = 50 * random_between(random, 0, 2);
    application->pauses = random_percent(random, 50) ? random_between(random, 1, 10) : 0;
    application->max_pause = random_magnitude(random, MILLISECONDS(1), SECONDS(4));
    application->polls = random_percent(random, 50);
}

static void draw_endings(struct application_plan *first, struct application_plan *second,
                         uint64_t delay, struct random *random)
{
    first->ending = random_between(random, END_HALF_CLOSE, END_WHEN_DONE);
    second->ending = random_between(random, END_HALF_CLOSE, END_AFTER_PEER);
    if (random_percent(random, 10)) {
        first->ending = random_between(random, END_CLOSE_EARLY, END_ABORT);
        first->quits_after = random_magnitude(random, 0, 50 * delay);
    }
}

static void draw_session(struct session_plan *session, enum workload workload, uint64_t delay,
                         struct random *random)
{
    session->start = random_between(random, 0, 4 * delay);
    session->client = random_between(random, 0, 1);
    session->simultaneous = random_percent(random, 8);

    unsigned side = random_between(random, 0, 1);
    struct application_plan *first = &session->applications[side];
    struct application_plan *second = &session->applications[!side];
    second->relays = random_percent(random, workload == WORKLOAD_HEAVY_CROWD ? 50 : 15);
    first->bytes = draw_size(random, workload);
    second->bytes = second->relays ? first->bytes : draw_size(random, workload);
    draw_habits(first, second->bytes, random);
    draw_habits(second, first->bytes, random);
    draw_endings(first, second, delay, random);
}

void plan_draw(struct plan *plan, struct random *random)
{
    static const unsigned session_counts[][2] = {
        [WORKLOAD_BULK] = {1, 1},
        [WORKLOAD_FEW] = {1, 6},
        [WORKLOAD_CROWD] = {20, MAX_SESSIONS},
        [WORKLOAD_HEAVY_CROWD] = {10, 24},
    };
    enum workload workload = draw_workload(random);
    bool v4 = random_percent(random, 50);

    *plan = (struct plan){.mtu_changes_at = NEVER};
    plan->flawless = workload != WORKLOAD_HEAVY_CROWD && random_percent(random, 8);
    plan->severed = !plan->flawless && random_percent(random, 2);
    plan->session_count =
        random_between(random, session_counts[workload][0], session_counts[workload][1]);
    draw_links(plan, random);

    uint64_t delay = plan->links[0].delay;
    for (unsigned i = 0; i < 2; i++) {
        draw_host(plan, i, v4, random);
        if (workload == WORKLOAD_HEAVY_CROWD)
            plan->hosts[i].slabs = random_between(random, 11, 15);
    }
    if (!plan->flawless && random_percent(random, 20)) {
        plan->mtu_changes_at = random_between(random, 0, 20 * delay);
        plan->new_mtu = draw_mtu(random, v4);
    }
    for (unsigned i = 0; i < plan->session_count; i++)
        draw_session(&plan->sessions[i], workload, delay, random);
}

struct flow plan_flow(const struct plan *plan, unsigned session, unsigned host)
{
    const struct session_plan *details = &plan->sessions[session];
    uint16_t client_port = (uint16_t)(FIRST_CLIENT_PORT + session);
    uint16_t server_port = details->simultaneous ? client_port : LISTENING_PORT;
    return (struct flow){
        .local = plan->hosts[host].address,
        .remote = plan->hosts[!host].address,
        .local_port = host == details->client ? client_port : server_port,
        .remote_port = host == details->client ? server_port : client_port,
    };
}
