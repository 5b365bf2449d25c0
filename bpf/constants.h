/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Fixed before loading, so that the verifier removes what is not in use. Only ever append. */
#pragma once

#include "layout.h"

/* In every version the first, for whoever wants to use this program's maps. */
const volatile __u32 layout_version = LAYOUT_VERSION;
/* Whether it was loaded for multi-buffer frames, which the kernel does not tell. */
const volatile __u8 multi_buffer = 1;
/* enum stage */
const volatile __u32 stages = 0;
/* The verifier allows that only with CAP_PERFMON. */
const volatile __u8 can_subtract_pointers = 1;
/* Behind a dispatcher it can outlast the programs that brought it, and must then do nothing. */
const volatile __u8 needs_a_seat = 0;
