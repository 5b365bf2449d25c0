/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The rules: the first that matches a frame decides. */
#pragma once

#include "edition.h"
#include "packet.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

EDITION_MAPS(rule);

static __always_inline enum reason apply_rules(struct xdp_md *frame, struct packet *packet)
{
    (void)frame;
    (void)packet;
    return REASON_NONE;
}
