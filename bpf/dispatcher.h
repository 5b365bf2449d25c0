/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Calls the programs that share an interface, each of which replaces one of the functions below.
 * The protocol fixes the names. The file that includes this defines SLOTS, its constants.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char licence[] SEC("license") = "Dual MIT/GPL";

#define EACH_SLOT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9)

/* Linux lets a program resize frames only if the function that it replaces might. */
#define DEFINE_SLOT(number)                           \
    int prog##number(struct xdp_md *frame);           \
    __noinline int prog##number(struct xdp_md *frame) \
    {                                                 \
        volatile int action = DISPATCHER_NO_VERDICT;  \
        bpf_xdp_adjust_tail(frame, 0);                \
        return action;                                \
    }
EACH_SLOT(DEFINE_SLOT)

#define CALL_SLOT(number)                                 \
    if (SLOTS.count <= (number))                          \
        return XDP_PASS;                                  \
    action = prog##number(frame);                         \
    if (!(SLOTS.onward_actions[number] & (1U << action))) \
        return action;

int xdp_dispatcher(struct xdp_md *frame);

SEC("xdp")
int xdp_dispatcher(struct xdp_md *frame)
{
    int action;

    EACH_SLOT(CALL_SLOT)
    return XDP_PASS;
}
