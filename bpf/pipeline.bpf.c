/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The XDP program: the stages in their order. */
#include "constants.h"

#include "guard.h"
#include "parse.h"
#include "scrub.h"
#include "spread.h"
#include "steer.h"
#include "user_stage.h"
#include "verdict.h"

char licence[] SEC("license") = "Dual MIT/GPL";

static __always_inline bool has_living_seat(void)
{
#pragma nounroll
    for (__u32 seat = 0; seat < LAYOUT_SEATS; seat++)
        if (has_socket(SLOT_FIRST_SEAT + seat))
            return true;
    return false;
}

int pillion(struct xdp_md *frame);

/* The loader asks for multi-buffer frames. With "xdp.frags", libbpf would let it do no other. */
SEC("xdp")
int pillion(struct xdp_md *frame)
{
    if (needs_a_seat && !has_living_seat())
        return XDP_PASS;

    const enum listing listing = listing_before_parsing(frame);
    if (listing == LISTING_BLOCKED)
        return verdict(REASON_BLOCKED, frame_length(frame));

    struct packet packet;
    parse(frame, &packet);

    enum reason reason = guard(frame, &packet, listing);
    if (stages & STAGE_USER && reason == REASON_NONE)
        reason = run_user_stage(frame, &packet);
    if (stages & STAGE_SCRUB && reason == REASON_NONE)
        reason = scrub(frame, &packet);
    if (reason == REASON_NONE)
        reason = steer(frame, &packet);
    if (stages & STAGE_SPREAD && action_of(reason) == XDP_PASS)
        reason = spread(frame, &packet, reason);
    return verdict(reason, packet.length);
}
