/* SPDX-License-Identifier: MIT */
/* Classic BPF, on a frame in pieces. */
#pragma once

#include "wire/segment.h"

#include <linux/filter.h>

/* Whether it is certain to end, and to touch nothing but the frame and its own scratch words. */
bool filter_is_safe(const struct sock_filter *program, size_t count);

/* How many bytes a safe program wants kept. `length` is the sum of the pieces' lengths. */
uint32_t filter_run(const struct sock_filter *program, const struct piece *pieces, uint32_t length);
