/* SPDX-License-Identifier: MIT */
#include "runtime/stacked_device.h"

#include "host/stacking.h"

#include <errno.h>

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
    return 0;
}
