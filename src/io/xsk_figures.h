/* SPDX-License-Identifier: MIT */
/* What an operator may want to know of an io's AF_XDP sockets. It must have at least one. */
#pragma once

#include "io/io.h"

#include <linux/if_xdp.h>

struct xsk_figures {
    unsigned queue; /* the device's number for it */
    bool zero_copy;
    struct xdp_statistics statistics;
};

struct xsk_figures xsk_figures(const struct io *io, unsigned queue);
size_t xsk_locked_bytes(const struct io *io);
