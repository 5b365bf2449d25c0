/* SPDX-License-Identifier: MIT */
/* Outgoing connections: ours where the route leaves by the device, and Linux's elsewhere. */
#include "runtime/kernel_connection.h"
#include "runtime/worker.h"

#include <errno.h>

static bool is_on_device(struct pillion *stack, const struct ip_address *address)
{
    lock_take(&stack->lock);
    bool found = address_list_has(&stack->addresses, address);
    lock_release(&stack->lock);
    return found;
}

/* Replies are steered only to the device's own addresses, and a route may prefer another's. */
static bool choose_source(struct pillion_worker *worker, struct flow *flow)
{
    struct ip_address preferred;
    if (!paths_choose_source(&worker->paths, &flow->remote, &preferred))
        return false;
    if (unlikely(!ip_is_any(&flow->local)))
        return is_on_device(worker->stack, &flow->local);

    flow->local = preferred;
    if (unlikely(!ip_equal(&preferred, &worker->checked_source))) {
        if (!is_on_device(worker->stack, &preferred))
            return false;
        worker->checked_source = preferred;
    }
    return true;
}

static int connect_between(struct pillion_worker *worker, const struct endpoint *local,
                           const struct sockaddr *address, socklen_t length)
{
    struct endpoint remote;
    int result = endpoint_from_sockaddr(&remote, address, length);
    if (result < 0)
        return result;
    if (remote.port == 0 || ip_is_any(&remote.address) ||
        (!ip_is_any(&local->address) && ip_is_v4(&local->address) != ip_is_v4(&remote.address)))
        return -EINVAL;

    const struct pillion *stack = worker->stack;
    const struct flow named = {local->address, remote.address, local->port, remote.port};
    struct flow flow = named;
    int scope = sockaddr_scope(address, stack->device.index);

    worker_enter(worker);
    if (stack->pipeline && scope == stack->device.index && choose_source(worker, &flow))
        result = port_leases_connect(worker, flow);
    else
        result = kernel_connection_connect(worker, &named, scope);
    worker_leave(worker);
    return result;
}

PUBLIC int pillion_connect(struct pillion_worker *worker, const struct sockaddr *address,
                           socklen_t length)
{
    return connect_between(worker, &(struct endpoint){0}, address, length);
}

PUBLIC int pillion_connect_from(struct pillion_worker *worker, const struct sockaddr *local,
                                socklen_t local_length, const struct sockaddr *remote,
                                socklen_t remote_length)
{
    struct endpoint named;
    int error = endpoint_from_sockaddr(&named, local, local_length);
    return error ? error : connect_between(worker, &named, remote, remote_length);
}
