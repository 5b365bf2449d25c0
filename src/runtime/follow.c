/* SPDX-License-Identifier: MIT */
/* What a worker does about the kernel's notices of changed links, addresses and routes. */
#include "runtime/next_hop.h"

void worker_follow_kernel(struct pillion_worker *worker)
{
    const struct device *device = &worker->paths.device;
    uint32_t mtu = device->mtu;
    bool had_xdp = device->has_xdp;
    unsigned changes = paths_follow(&worker->paths);

    if (changes & CHANGED_DEVICE_GONE && !worker->device_is_gone) {
        worker->device_is_gone = true;
        if (!atomic_exchange(&worker->stack->reported_device_gone, true))
            stack_log(worker->stack, PILLION_LOG_ERROR,
                      "%s was deleted, or moved to another namespace: start again once it is back",
                      device->name);
    }
    if (had_xdp && !device->has_xdp && worker->index == 0 && worker->stack->pipeline)
        stack_log(worker->stack, PILLION_LOG_WARNING,
                  "the pipeline was detached from %s, so steered connections are lost, and Linux's "
                  "own TCP carries new clients: restart this program",
                  device->name);
    if (device->mtu != mtu) {
        offloads_follow_mtu(worker);
        tcp_set_mtu(worker->tcp, worker_mtu(worker));
        if (device->mtu < TCP_MIN_MTU && worker->index == 0)
            stack_log(worker->stack, PILLION_LOG_WARNING,
                      "the MTU of %s is now %u, so full segments are lost: raise it to at least %d",
                      device->name, device->mtu, TCP_MIN_MTU);
    }
    next_hop_report_gaps(worker);
    if (changes & CHANGED_NEXT_HOPS && worker->held_count > 0)
        worker->held_may_move = true;
    if (changes & CHANGED_ADDRESSES && worker->index == 0) {
        int error = stack_follow_addresses(worker->stack, &worker->paths.requests);
        if (error)
            stack_log(worker->stack, PILLION_LOG_WARNING,
                      "cannot follow the addresses of %s (%s): Linux's own TCP serves new ones",
                      device->name, strerror(-error));
    }
}
