/* SPDX-License-Identifier: MIT */
/* The calls on a connection. Each takes the lock, and goes to our TCP or to the kernel's socket. */
#include "runtime/kernel_connection.h"
#include "runtime/worker.h"

#include <errno.h>

/* Enters the worker. NULL, with *result set, unless the number is a connection's. */
static inline struct handle *enter_connection(struct pillion_worker *worker, int number,
                                              ssize_t *result)
{
    worker_enter(worker);
    struct handle *handle = handles_find(&worker->handles, number);
    *result = handle ? -ENOTCONN : -EBADF;
    return likely(handle && handle->kind != HANDLE_LISTENER) ? handle : NULL;
}

static inline bool is_ours(const struct handle *handle)
{
    return likely(handle && handle->kind == HANDLE_CONNECTION);
}

static inline uint32_t clamp_size(size_t size)
{
    return (uint32_t)min_u64(size, INT32_MAX);
}

PUBLIC ssize_t pillion_receive(struct pillion_worker *worker, int number, void *data, size_t size)
{
    ssize_t result;
    if (unlikely(size == 0))
        return -EINVAL;
    struct handle *handle = enter_connection(worker, number, &result);
    if (is_ours(handle))
        result = tcp_receive(worker->tcp, handle->connection, data, clamp_size(size));
    else if (handle)
        result = kernel_connection_receive(worker, handle->kernel, data, size);
    worker_leave(worker);
    return result;
}

PUBLIC ssize_t pillion_peek(struct pillion_worker *worker, int number, const void **data)
{
    ssize_t result;
    struct handle *handle = enter_connection(worker, number, &result);
    if (is_ours(handle)) {
        const uint8_t *bytes = NULL;
        result = tcp_peek(handle->connection, &bytes);
        *data = bytes;
    } else if (handle) {
        result = kernel_connection_peek(worker, handle->kernel, data);
    }
    worker_leave(worker);
    return result;
}

PUBLIC int pillion_consume(struct pillion_worker *worker, int number, size_t size)
{
    ssize_t result;
    struct handle *handle = enter_connection(worker, number, &result);
    if (is_ours(handle))
        result = tcp_consume(worker->tcp, handle->connection, clamp_size(size));
    else if (handle)
        result = kernel_connection_consume(worker, handle->kernel, size);
    worker_leave(worker);
    return (int)result;
}

PUBLIC ssize_t pillion_send(struct pillion_worker *worker, int number, const void *data,
                            size_t size)
{
    ssize_t result;
    struct handle *handle = enter_connection(worker, number, &result);
    if (is_ours(handle))
        result = tcp_send(worker->tcp, handle->connection, data, clamp_size(size));
    else if (handle)
        result = kernel_connection_send(handle->kernel, data, size);
    worker_leave(worker);
    return result;
}

PUBLIC ssize_t pillion_reserve(struct pillion_worker *worker, int number, void **data, size_t size)
{
    ssize_t result;
    struct handle *handle = enter_connection(worker, number, &result);
    if (is_ours(handle)) {
        uint8_t *room = NULL;
        result = tcp_reserve(worker->tcp, handle->connection, &room, clamp_size(size));
        *data = room;
    } else if (handle) {
        result = kernel_connection_reserve(worker, handle->kernel, data, size);
    }
    worker_leave(worker);
    return result;
}

PUBLIC int pillion_commit(struct pillion_worker *worker, int number, size_t size)
{
    ssize_t result;
    struct handle *handle = enter_connection(worker, number, &result);
    if (is_ours(handle))
        result = tcp_commit(worker->tcp, handle->connection, clamp_size(size));
    else if (handle)
        result = kernel_connection_commit(worker, handle->kernel, size);
    worker_leave(worker);
    return (int)result;
}

PUBLIC int pillion_shutdown(struct pillion_worker *worker, int number)
{
    ssize_t result;
    struct handle *handle = enter_connection(worker, number, &result);
    if (is_ours(handle))
        result = tcp_shutdown(worker->tcp, handle->connection);
    else if (handle)
        result = kernel_connection_shutdown(handle->kernel);
    worker_leave(worker);
    return (int)result;
}

int worker_close_handle(struct pillion_worker *worker, int number)
{
    struct handle *handle = handles_find(&worker->handles, number);
    if (unlikely(!handle))
        return -EBADF;
    if (unlikely(handle->kind == HANDLE_LISTENER)) {
        listener_close(worker, number);
        return 0;
    }
    if (!is_ours(handle))
        kernel_connection_close(worker, handle->kernel, handle->reset_on_close);
    else if (handle->reset_on_close)
        tcp_abort(worker->tcp, handle->connection);
    else
        tcp_close(worker->tcp, handle->connection);
    handles_give_back(&worker->handles, number);
    return 0;
}

PUBLIC int pillion_close(struct pillion_worker *worker, int number)
{
    worker_enter(worker);
    int result = worker_close_handle(worker, number);
    worker_leave(worker);
    return result;
}

static int get_option(const struct handle *handle, enum pillion_option option)
{
    if (option == PILLION_OPTION_RESET_ON_CLOSE)
        return handle->reset_on_close;
    if (!is_ours(handle))
        return kernel_connection_get_option(handle->kernel, option);

    struct tcp_status status = tcp_status(handle->connection);
    switch (option) {
    case PILLION_OPTION_ERROR:
        return tcp_error(handle->connection);
    case PILLION_OPTION_UNACKNOWLEDGED:
        return (int)status.unacknowledged;
    case PILLION_OPTION_RECEIVE_BUFFER:
        return (int)status.receive_limit;
    case PILLION_OPTION_SEND_BUFFER:
        return (int)status.send_limit;
    default:
        return -ENOPROTOOPT;
    }
}

PUBLIC int pillion_get_option(struct pillion_worker *worker, int number, enum pillion_option option)
{
    ssize_t result;
    struct handle *handle = enter_connection(worker, number, &result);
    if (handle)
        result = get_option(handle, option);
    worker_leave(worker);
    return (int)result;
}

static int set_option(struct pillion_worker *worker, struct handle *handle,
                      enum pillion_option option, int value)
{
    if (option == PILLION_OPTION_RESET_ON_CLOSE) {
        handle->reset_on_close = value != 0;
        return 0;
    }
    bool receiving = option == PILLION_OPTION_RECEIVE_BUFFER;
    if (!receiving && option != PILLION_OPTION_SEND_BUFFER)
        return -ENOPROTOOPT;
    if (value < TCP_MIN_BUFFER ||
        value > (receiving ? TCP_MAX_RECEIVE_BUFFER : TCP_MAX_SEND_BUFFER))
        return -EINVAL;

    if (!is_ours(handle))
        return kernel_connection_set_buffer(handle->kernel, option, value);
    if (receiving)
        tcp_set_receive_limit(worker->tcp, handle->connection, (uint32_t)value);
    else
        tcp_set_send_limit(worker->tcp, handle->connection, (uint32_t)value);
    return 0;
}

PUBLIC int pillion_set_option(struct pillion_worker *worker, int number, enum pillion_option option,
                              int value)
{
    ssize_t result;
    struct handle *handle = enter_connection(worker, number, &result);
    if (handle)
        result = set_option(worker, handle, option, value);
    worker_leave(worker);
    return (int)result;
}

static struct flow flow_of(const struct pillion *stack, const struct handle *handle, int number)
{
    if (handle->kind == HANDLE_LISTENER) {
        const struct endpoint *bound = &stack->listeners[number].endpoint;
        return (struct flow){.local = bound->address, .local_port = bound->port};
    }
    return is_ours(handle) ? tcp_status(handle->connection).flow
                           : kernel_connection_flow(handle->kernel);
}

PUBLIC int pillion_addresses(struct pillion_worker *worker, int number,
                             struct sockaddr_storage *local, struct sockaddr_storage *remote)
{
    ssize_t result;
    int ifindex = worker->stack->device.index;
    bool is_connection = enter_connection(worker, number, &result);

    if (is_connection || (result == -ENOTCONN && !remote)) {
        struct flow flow = flow_of(worker->stack, &worker->handles.table[number], number);
        if (local)
            endpoint_to_sockaddr(&(struct endpoint){flow.local, flow.local_port}, ifindex, local);
        if (remote)
            endpoint_to_sockaddr(&(struct endpoint){flow.remote, flow.remote_port}, ifindex,
                                 remote);
        result = 0;
    }
    worker_leave(worker);
    return (int)result;
}
