/* SPDX-License-Identifier: MIT */
/* Compiles a pcap filter. */
#ifndef PILLION_CAPTURE_EXPRESSION_H
#define PILLION_CAPTURE_EXPRESSION_H

#include "capture/ring.h"

/* The words are joined by spaces. NULL once it has logged why; the caller frees the rest. */
struct capture_request *expression_compile(char **words, uint32_t snap_length);

#endif
