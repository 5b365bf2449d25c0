/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Spreads Linux's frames over chosen CPUs. */
#pragma once

#include "packet.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

static __always_inline enum reason spread(struct xdp_md *frame, const struct packet *packet,
                                          enum reason reason)
{
    (void)frame;
    (void)packet;
    (void)reason;
    return reason;
}
