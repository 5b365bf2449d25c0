/* SPDX-License-Identifier: MIT */
/* An application that acts only on an event or on a timer of its own, so a lost event hangs it. */
#include "common/stream.h"
#include "network/world.h"

#include <errno.h>

void application_init(struct host *host, unsigned session)
{
    const struct session_plan *plan = &host->world->plan.sessions[session];
    host->applications[session] = (struct application){
        .plan = &plan->applications[host->index],
        .host = host,
        .peer = &host->world->hosts[!host->index].applications[session],
        .session = session,
        .connects_at = plan->simultaneous || plan->client == host->index ? plan->start : NEVER,
        .resumes_reading_at = NEVER,
        .resumes_writing_at = NEVER,
        .quits_at = NEVER,
        .pauses_left = plan->applications[host->index].pauses,
        .opened_at = NEVER,
        .closed_at = NEVER,
    };
}

static void expect(const struct application *application, bool holds, const char *what)
{
    if (!holds)
        world_fail(application->host->world, "session %u on host %u: %s", application->session,
                   application->host->index, what);
}

void application_adopt(struct application *application, struct tcp_connection *connection)
{
    const struct application_plan *plan = application->plan;
    struct host *host = application->host;

    expect(application, application->opened_at == NEVER, "it was opened twice");
    application->connection = connection;
    application->opened_at = host->world->now;
    application->has_event = true;
    if (plan->ending == END_CLOSE_EARLY || plan->ending == END_ABORT)
        application->quits_at = host->world->now + plan->quits_after;
    if (plan->receive_limit)
        tcp_set_receive_limit(host->stack, connection, plan->receive_limit);
    if (plan->send_limit)
        tcp_set_send_limit(host->stack, connection, plan->send_limit);
}

static void connect_to_peer(struct application *application)
{
    struct host *host = application->host;
    struct flow flow = plan_flow(&host->world->plan, application->session, host->index);
    struct tcp_connection *connection;

    int error = tcp_connect(host->stack, &flow, application->session, &connection);
    if (error) {
        expect(application, error == -ENOMEM, "it cannot connect");
        host->world->reach->connects_without_memory++;
        application->connects_at = host->world->now + MILLISECONDS(100);
    } else {
        application_adopt(application, connection);
    }
}

void application_close(struct application *application)
{
    struct tcp_connection *connection = application->connection;
    struct host *host = application->host;

    application->error = tcp_error(connection);
    application->left_an_orphan = tcp_status(connection).state != TCP_STATE_CLOSED;
    if (application->plan->ending == END_ABORT)
        tcp_abort(host->stack, connection);
    else
        tcp_close(host->stack, connection);
    application->connection = NULL;
    application->closed_at = host->world->now;
    host->world->last_progress = host->world->now;
}

static struct random *random_of(const struct application *application)
{
    return &application->host->world->random;
}

/* Each direction of each session has other bytes at the same offset. */
static const uint8_t *bytes_of(const struct application *sender, uint32_t offset)
{
    return stream_at(offset + 311ULL * (2 * sender->session + sender->host->index));
}

static bool starts_pause(struct application *application, uint64_t *resumes_at)
{
    if (application->pauses_left == 0 || !random_percent(random_of(application), 10))
        return false;
    application->pauses_left--;
    *resumes_at = application->host->world->now +
                  random_between(random_of(application), 1, application->plan->max_pause);
    return true;
}

static void commit(struct application *application)
{
    uint32_t length = application->reserved_length;
    if (random_percent(random_of(application), 30))
        length = random_between(random_of(application), 0, length);
    memcpy(application->reserved, bytes_of(application, application->written), length);
    application->reserved = NULL;

    int result = tcp_commit(application->host->stack, application->connection, length);
    expect(application, result == -tcp_error(application->connection), "a commit went wrong");
    application->written += result == 0 ? length : 0;
}

/* False if it was refused. */
static bool write_some(struct application *application, uint32_t most)
{
    struct tcp_stack *stack = application->host->stack;
    struct tcp_connection *connection = application->connection;
    uint32_t size =
        min_u32(most, random_between(random_of(application), 1, application->plan->max_write));
    int32_t result;

    if (random_percent(random_of(application), application->plan->zero_copy_percent)) {
        result = tcp_reserve(stack, connection, &application->reserved, size);
        application->reserved_length = (uint32_t)result;
    } else {
        result = tcp_send(stack, connection, bytes_of(application, application->written), size);
        application->written += result > 0 ? (uint32_t)result : 0;
    }
    if (result == -EAGAIN)
        expect(application, !tcp_is_writable(connection), "it is writable, and takes nothing");
    else if (result <= 0)
        expect(application, result < 0 && result == -tcp_error(connection), "a send went wrong");
    else
        expect(application, (uint32_t)result <= size, "a send took more than it was given");
    return result > 0;
}

static void write_all_it_can(struct application *application)
{
    const struct application_plan *plan = application->plan;
    struct tcp_connection *connection = application->connection;
    uint32_t goal = plan->relays ? application->read + connection->received.length : plan->bytes;

    while (application->resumes_writing_at == NEVER) {
        if (application->reserved)
            commit(application);
        if (application->written >= goal || (plan->polls && !tcp_is_writable(connection)) ||
            !write_some(application, goal - application->written))
            return;
        if (starts_pause(application, &application->resumes_writing_at))
            application->host->world->reach->reservations_held += application->reserved != NULL;
    }
}

/* False if there is nothing more for now. */
static bool read_some(struct application *application, uint32_t most)
{
    static uint8_t copy[STREAM_PERIOD];
    struct host *host = application->host;
    struct tcp_connection *connection = application->connection;
    uint32_t size =
        min_u32(most, random_between(random_of(application), 1, application->plan->max_read));
    bool peeks = random_percent(random_of(application), application->plan->zero_copy_percent);
    bool readable = tcp_is_readable(connection);
    const uint8_t *data = copy;

    int32_t result =
        peeks ? tcp_peek(connection, &data) : tcp_receive(host->stack, connection, copy, size);
    expect(application, readable == (result != -EAGAIN), "readability and receiving disagree");
    application->saw_end |= result == 0;
    expect(application, result != 0 || application->read == application->peer->written,
           "the stream ended before its last byte");
    if (result <= 0)
        return false;

    size = min_u32(size, (uint32_t)result);
    expect(application, application->read + size <= application->peer->written,
           "it got more than was sent");
    expect(application, memcmp(data, bytes_of(application->peer, application->read), size) == 0,
           "it got other bytes than were sent");
    if (peeks)
        expect(application, tcp_consume(host->stack, connection, size) == 0, "it cannot consume");
    application->read += size;
    host->world->last_progress = host->world->now;
    return true;
}

static void read_all_it_can(struct application *application)
{
    const struct tcp_connection *connection = application->connection;
    while (application->resumes_reading_at == NEVER) {
        bool waits_to_relay =
            application->plan->relays && connection->received.length > 0 && !tcp_error(connection);
        uint32_t most = waits_to_relay ? application->written - application->read : UINT32_MAX;
        if (most == 0 || !read_some(application, most))
            return;
        starts_pause(application, &application->resumes_reading_at);
    }
}

static void finish_if_done(struct application *application)
{
    const struct application_plan *plan = application->plan;
    struct tcp_connection *connection = application->connection;
    bool wrote_all = application->written == plan->bytes && !application->reserved;
    bool read_all = plan->ending == END_WHEN_DONE
                        ? application->read == application->peer->plan->bytes
                        : application->saw_end;
    bool peer_stopped_short =
        application->saw_end && application->read < application->peer->plan->bytes;

    if (wrote_all && plan->ending == END_HALF_CLOSE)
        expect(application,
               tcp_shutdown(application->host->stack, connection) == -tcp_error(connection),
               "a shutdown went wrong");
    /* Closing in SYN-SENT with nothing queued would call the attempt off. */
    bool has_begun = application->written > 0 || tcp_status(connection).state != TCP_STATE_SYN_SENT;
    if ((wrote_all && read_all && has_begun) || peer_stopped_short ||
        (tcp_error(connection) && connection->received.length == 0))
        application_close(application);
}

static bool take_if_due(const struct application *application, uint64_t *time)
{
    if (*time > application->host->world->now)
        return false;
    *time = NEVER;
    return true;
}

uint64_t application_next_step(const struct application *application)
{
    if (!application->connection)
        return application->connects_at;
    return min_u64(application->quits_at,
                   min_u64(application->resumes_reading_at, application->resumes_writing_at));
}

void application_step(struct application *application)
{
    if (take_if_due(application, &application->connects_at))
        connect_to_peer(application);
    if (!application->connection)
        return;
    if (take_if_due(application, &application->quits_at)) {
        application_close(application);
        return;
    }

    bool acts = application->has_event;
    acts |= take_if_due(application, &application->resumes_reading_at);
    acts |= take_if_due(application, &application->resumes_writing_at);
    application->has_event = false;
    if (acts) {
        write_all_it_can(application);
        read_all_it_can(application);
        finish_if_done(application);
    }
}
