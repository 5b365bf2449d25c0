/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Calls the user's own stage. */
#pragma once

#include "packet.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

static __always_inline enum reason run_user_stage(struct xdp_md *frame, struct packet *packet)
{
    (void)frame;
    (void)packet;
    return REASON_NONE;
}
