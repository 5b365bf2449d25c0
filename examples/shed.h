/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What shed.c tells its stage, shed.bpf.c, through the map `load`. */
#include <linux/types.h>

struct load {
    __u16 port;
    __u16 is_overloaded;
};
