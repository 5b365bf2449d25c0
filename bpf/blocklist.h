/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The blocklist, the allowlist, and the sources that programs have blocked. */
#pragma once

#include "constants.h"
#include "edition.h"
#include "packet.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

EDITION_MAPS(list);

static __always_inline bool is_blocked(const struct packet *packet)
{
    (void)packet;
    return false;
}
