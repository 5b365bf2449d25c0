/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The scrubber: sends clean traffic back out. */
#pragma once

#include "packet.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

static __always_inline enum reason scrub(struct xdp_md *frame, struct packet *packet)
{
    (void)frame;
    (void)packet;
    return REASON_NONE;
}
