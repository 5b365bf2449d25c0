/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#include "dispatcher_layout.h"

const volatile struct dispatcher_settings settings = {0};
#define SLOTS settings.slots

#include "dispatcher.h"
