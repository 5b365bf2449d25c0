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

static __always_inline bool someone_is_blocked(void)
{
    const struct ban_summary *summary = summary_of_bans();
    if (summary && summary->last_expiry_ns && bpf_ktime_get_boot_ns() < summary->last_expiry_ns)
        return true;
    if (!(stages & STAGE_LISTS))
        return false;
    const __u32 root = list_first_root();
    return list_word_at(root).all || list_word_at(root | SECTION_IPV6).all;
}

int may_hide_from_guard(__u32 traits);

/* Whether a list or --drop-udp might drop the frame, if it showed all. Rules see to their own. */
__noinline int may_hide_from_guard(__u32 traits)
{
    return (traits & TRAIT_HIDES_ADDRESSES && someone_is_blocked()) || someone_drops_udp();
}

static __always_inline enum reason guard(struct xdp_md *frame, struct packet *packet,
                                         enum listing listing)
{
    if (is_blocked(packet, listing))
        return REASON_BLOCKED;
    if (stages & STAGE_RULES) {
        const enum reason reason = apply_rules(frame, packet);
        if (reason != REASON_NONE)
            return reason;
    }
    if (packet->protocol == IPPROTO_UDP)
        return someone_drops_udp() ? REASON_UDP : REASON_NONE;
    if (__builtin_expect(packet->traits & (TRAIT_HIDES_ADDRESSES | TRAIT_HIDES_PROTOCOL), 0) &&
        may_hide_from_guard(packet->traits))
        return REASON_HIDDEN;
    return REASON_NONE;
}
