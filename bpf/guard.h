/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The guard: drops unwanted traffic before either stack pays for it. */
#pragma once

#include "packet.h"

#include <linux/bpf.h>
#include <linux/in.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

/* Fixed before loading, so that the verifier removes the stage where it is off. */
const volatile bool drop_udp = false;

static __always_inline enum reason guard(const struct packet *packet)
{
    if (drop_udp && packet->protocol == IPPROTO_UDP)
        return REASON_UDP;
    return REASON_NONE;
}
