/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* libxdp takes a dispatcher only if its map has exactly the size of its version. */
#include "dispatcher_layout.h"

const volatile struct dispatcher_slots slots = {0};
#define SLOTS slots

#include "dispatcher.h"
