/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The guard: drops unwanted traffic before either stack pays for it. */
#pragma once

#include "blocklist.h"
#include "constants.h"
#include "packet.h"
#include "rules.h"
#include "steer.h"

#include <linux/bpf.h>
#include <linux/in.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

/* What a dead program asked for has no effect. */
static __always_inline bool someone_drops_udp(void)
{
#pragma nounroll
    for (__u32 seat = 0; seat < LAYOUT_SEATS; seat++) {
        const struct steering *table = table_of(seat);
        if (!table)
            break;
        if (table->drops_udp && has_socket(SLOT_FIRST_SEAT + seat))
            return true;
        if (!table->is_followed)
            break;
    }
    return false;
}

static __always_inline enum reason guard(struct xdp_md *frame, struct packet *packet)
{
    if (is_blocked(packet))
        return REASON_BLOCKED;
    if (stages & STAGE_RULES) {
        const enum reason reason = apply_rules(frame, packet);
        if (reason != REASON_NONE)
            return reason;
    }
    if (packet->protocol == IPPROTO_UDP)
        return someone_drops_udp() ? REASON_UDP : REASON_NONE;
    if (__builtin_expect(packet->traits & (TRAIT_HIDES_ADDRESSES | TRAIT_HIDES_PROTOCOL), 0) &&
        ((packet->traits & TRAIT_HIDES_ADDRESSES && stages & STAGE_LISTS) || someone_drops_udp()))
        return REASON_HIDDEN;
    return REASON_NONE;
}
