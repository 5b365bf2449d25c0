/* SPDX-License-Identifier: MIT */
#include "io/xsk_figures.h"

#include "io/xsk_rings.h"

#include <sys/socket.h>

struct xsk_figures xsk_figures(const struct io *io, unsigned queue)
{
    const struct xsk_io *xsk = (const struct xsk_io *)io;
    int socket = xsk->queues[queue].descriptor;
    struct xsk_figures figures = {.queue =
                                      xsk->config.first_queue + queue * xsk->config.queue_stride};
    struct xdp_options options = {0};

    socklen_t size = sizeof(options);
    getsockopt(socket, SOL_XDP, XDP_OPTIONS, &options, &size);
    figures.zero_copy = options.flags & XDP_OPTIONS_ZEROCOPY;
    size = sizeof(figures.statistics);
    getsockopt(socket, SOL_XDP, XDP_STATISTICS, &figures.statistics, &size);
    return figures;
}

size_t xsk_locked_bytes(const struct io *io)
{
    const struct xsk_io *xsk = (const struct xsk_io *)io;
    size_t frames = xsk->config.frames.for_sending;
    for (unsigned i = 0; i < io->queue_count; i++)
        frames += xsk->queues[i].frame_count;
    return frames * xsk->frame_size;
}
