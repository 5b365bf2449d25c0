/* SPDX-License-Identifier: MIT */
/* The public options: their ranges, and where each lies in the core's settings. */
#include "runtime/kernel_connection.h"
#include "runtime/socket_options.h"
#include "runtime/worker.h"

#include <errno.h>

_Static_assert(PILLION_CUBIC == (int)TCP_CUBIC && PILLION_NEWRENO == (int)TCP_NEWRENO &&
                   PILLION_ECN_OFF == (int)TCP_ECN_OFF &&
                   PILLION_ECN_ACCEPT == (int)TCP_ECN_ACCEPT &&
                   PILLION_ECN_REQUEST == (int)TCP_ECN_REQUEST &&
                   PILLION_NO_LINGER == (int)TCP_NO_LINGER,
               "values pass between the API and the core as they are");

/* Option, field, range, and whether 0 is allowed too. Keep-alive has Linux's ranges. */
// clang-format off
#define SETTINGS(X)                                                                           \
    X(RECEIVE_BUFFER,     receive_buffer,     TCP_MIN_BUFFER, TCP_MAX_RECEIVE_BUFFER, true)   \
    X(SEND_BUFFER,        send_buffer,        TCP_MIN_BUFFER, TCP_MAX_SEND_BUFFER,    true)   \
    X(LINGER,             linger,             0,              TCP_NO_LINGER,          true)   \
    X(USER_TIMEOUT,       user_timeout_ms,    0,              INT32_MAX,              true)   \
    X(KEEPALIVE,          keepalive,          0,              1,                      true)   \
    X(KEEPALIVE_IDLE,     keepalive_idle,     1,              INT16_MAX,              false)  \
    X(KEEPALIVE_INTERVAL, keepalive_interval, 1,              INT16_MAX,              false)  \
    X(KEEPALIVE_PROBES,   keepalive_probes,   1,              INT8_MAX,               false)  \
    X(CONGESTION,         algorithm,          TCP_CUBIC,      TCP_NEWRENO,            true)   \
    X(NO_DELAY,           no_delay,           0,              1,                      true)   \
    X(PACING,             pacing,             0,              1,                      true)   \
    X(RESTART_AFTER_IDLE, restart_after_idle, 0,              1,                      true)   \
    X(HOP_LIMIT,          hop_limit,          1,              UINT8_MAX,              false)  \
    X(DSCP,               dscp,               0,              63,                     true)   \
    X(MAX_SEGMENT,        max_segment,        TCP_MIN_MSS,    UINT16_MAX,             true)   \
    X(ECN,                ecn,                TCP_ECN_OFF,    TCP_ECN_REQUEST,        true)   \
    X(TIMESTAMPS,         timestamps,         0,              1,                      true)
// clang-format on

static int read_setting(const struct tcp_settings *settings, enum pillion_option option)
{
    switch (option) {
#define READ(name, field, ...)  \
    case PILLION_OPTION_##name: \
        return (int)settings->field;
        SETTINGS(READ)
#undef READ
    default:
        return -ENOPROTOOPT;
    }
}

static int in_range(int value, int least, int most, bool or_zero)
{
    return (value >= least && value <= most) || (value == 0 && or_zero) ? 0 : -EINVAL;
}

/* After a failure the settings are spoiled. */
static int write_setting(struct tcp_settings *settings, enum pillion_option option, int value)
{
    switch (option) {
#define WRITE(name, field, ...)  \
    case PILLION_OPTION_##name:  \
        settings->field = value; \
        return in_range(value, __VA_ARGS__);
        SETTINGS(WRITE)
#undef WRITE
    default:
        return -ENOPROTOOPT;
    }
}

/* `entry` is NULL for PILLION_OUTGOING. */
static struct tcp_settings settings_of(const struct pillion_worker *worker,
                                       const struct handle *entry)
{
    if (!entry)
        return worker->outgoing_settings;
    if (entry->kind == HANDLE_LISTENER)
        return *tcp_listener_settings(entry->listener);
    return entry->kind == HANDLE_CONNECTION ? tcp_settings(entry->connection)
                                            : kernel_connection_settings(entry->kernel);
}

static int read_state(const struct pillion_worker *worker, const struct tcp_connection *connection,
                      enum pillion_option option)
{
    struct tcp_status status = tcp_status(worker->tcp, connection);
    switch (option) {
    case PILLION_OPTION_ERROR:
        return tcp_error(connection);
    case PILLION_OPTION_SOFT_ERROR:
        return status.soft_error;
    case PILLION_OPTION_UNACKNOWLEDGED:
        return (int)status.unacknowledged;
    case PILLION_OPTION_UNREAD:
        return (int)status.unread;
    case PILLION_OPTION_RECEIVE_BUFFER:
        return (int)status.receive_limit;
    case PILLION_OPTION_SEND_BUFFER:
        return (int)status.send_limit;
    default:
        return -ENOPROTOOPT;
    }
}

static int get_option(const struct pillion_worker *worker, struct handle *entry,
                      enum pillion_option option)
{
    bool is_connection = entry && entry->kind != HANDLE_LISTENER;
    int value = -ENOPROTOOPT;
    if (is_connection)
        value = entry->kind == HANDLE_CONNECTION ? read_state(worker, entry->connection, option)
                                                 : kernel_connection_state(entry->kernel, option);
    if (value == -ENOPROTOOPT) {
        struct tcp_settings settings = settings_of(worker, entry);
        return read_setting(&settings, option);
    }
    /* As SO_ERROR does. Other calls keep failing, or a cut stream could pass for a whole one. */
    if (option == PILLION_OPTION_ERROR && value > 0) {
        value = entry->error_was_read ? 0 : value;
        entry->error_was_read = true;
    }
    return value;
}

static int set_option(struct pillion_worker *worker, int handle, const struct handle *entry,
                      enum pillion_option option, int value)
{
    struct tcp_settings settings = settings_of(worker, entry);
    int error = write_setting(&settings, option, value);
    if (error)
        return error;

    if (!entry) {
        worker->outgoing_settings = settings;
        worker->has_outgoing_settings = true;
    } else if (entry->kind == HANDLE_LISTENER) {
        *tcp_listener_settings(entry->listener) = settings;
        if (option == PILLION_OPTION_MAX_SEGMENT)
            error = socket_cap_segments(
                listening_port_socket(&worker->stack->listeners[handle], worker->index), value);
    } else if (entry->kind == HANDLE_CONNECTION) {
        tcp_configure(worker->tcp, entry->connection, &settings);
    } else {
        error = kernel_connection_configure(entry->kernel, &settings);
    }
    return error;
}

PUBLIC int pillion_get_option(struct pillion_worker *worker, int handle, enum pillion_option option)
{
    worker_enter(worker);
    struct handle *entry = handles_find(&worker->handles, handle);
    int result = entry || handle == PILLION_OUTGOING ? get_option(worker, entry, option) : -EBADF;
    worker_leave(worker);
    return result;
}

PUBLIC int pillion_set_option(struct pillion_worker *worker, int handle, enum pillion_option option,
                              int value)
{
    worker_enter(worker);
    const struct handle *entry = handles_find(&worker->handles, handle);
    int result = entry || handle == PILLION_OUTGOING
                     ? set_option(worker, handle, entry, option, value)
                     : -EBADF;
    worker_leave(worker);
    return result;
}
