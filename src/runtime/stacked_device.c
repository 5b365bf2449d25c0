/* SPDX-License-Identifier: MIT */
#include "runtime/stacked_device.h"

#include "host/ethtool.h"

#include <errno.h>
#include <stdio.h>

/*
 * A frame keeps the queue number that it had on the device below. If this one has several queues
 * but not that one, generic XDP trips a WARN_ONCE in the kernel (netif_get_rxqueue).
 */
int stacked_device_check_queues(const char *name, const struct stacking *stacking,
                                char message[PIPELINE_MESSAGE_SIZE])
{
    struct if_nameindex *all = stacking->receive_queues > 1 ? if_nameindex() : NULL;
    int error = 0;

    if (!all)
        return 0;
    for (const struct if_nameindex *each = all; each->if_index && !error; each++) {
        const bool is_below = each->if_index == stacking->parent ||
                              strcmp(stacking_read(each->if_name).master, name) == 0;
        const unsigned queues = is_below ? device_receive_queues(each->if_name) : 0;
        if (queues <= stacking->receive_queues)
            continue;
        error = -EOPNOTSUPP;
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "%s has %u receive queues and %s below it has %u, so XDP would make the kernel "
                 "warn, or panic under panic_on_warn: create it with `numrxqueues %u numtxqueues "
                 "%u`, or with one queue, or give %s fewer with `ethtool -L`",
                 name, stacking->receive_queues, each->if_name, queues, queues, queues,
                 each->if_name);
    }
    if_freenameindex(all);
    return error;
}

int stacked_device_adapt(const struct pillion *stack, struct pillion_options *options)
{
    const char *name = stack->device.name;
    struct stacking stacking = stacking_read(name);

    if (stacking.master_kind) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "%s is a port of the %s %s, which has the addresses and routes: use %s instead",
                  name, stacking.master_kind, stacking.master, stacking.master);
        return -EOPNOTSUPP;
    }
    if (!stacking.kind)
        return 0;
    if (stacking.keeps_vlan_tags) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "%s leaves the VLAN tag in its frames, so none would be steered: change that "
                  "with `ip link set %s type vlan reorder_hdr on`",
                  name, name);
        return -EOPNOTSUPP;
    }
    if (options->xdp_mode == PILLION_XDP_NATIVE || options->flags & PILLION_REQUIRE_ZERO_COPY) {
        stack_log(stack, PILLION_LOG_ERROR,
                  "%s is a %s device, so it has neither native XDP for AF_XDP nor zero-copy: allow "
                  "generic mode, or use a NIC itself",
                  name, stacking.kind);
        return -EOPNOTSUPP;
    }
    options->xdp_mode = PILLION_XDP_GENERIC;
    char message[PIPELINE_MESSAGE_SIZE];
    const int error = stacked_device_check_queues(name, &stacking, message);
    if (error)
        stack_log(stack, PILLION_LOG_ERROR, "%s", message);
    return error;
}
