/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The XDP program: the stages in their order. */
#include "layout.h"

/* In every version the first of the constants, for whoever wants to use this program's maps. */
const volatile __u32 layout_version = LAYOUT_VERSION;
/* Whether it was loaded for multi-buffer frames, which the kernel does not tell. */
const volatile __u8 multi_buffer = 1;

#include "guard.h"
#include "parse.h"
#include "steer.h"
#include "verdict.h"

char licence[] SEC("license") = "Dual MIT/GPL";

int pillion(struct xdp_md *frame);

SEC("xdp.frags")
int pillion(struct xdp_md *frame)
{
    struct packet packet;
    parse(frame, &packet);

    enum reason reason = guard(&packet);
    if (reason == REASON_NONE)
        reason = steer(frame, &packet);
    return verdict(reason);
}
