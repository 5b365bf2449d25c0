/* SPDX-License-Identifier: MIT */
#include "runtime/kernel_io.h"

const char *kernel_io_fault_in(const struct pillion_options *options)
{
    if (options->flags & PILLION_DROP_UDP)
        return "Linux's own sockets cannot drop the interface's UDP: use XDP, or a firewall rule";
    if (options->flags || options->xdp_mode != PILLION_XDP_AUTO)
        return "an XDP mode and zero-copy do not apply to Linux's own sockets: leave them out, or "
               "use XDP";
    if (options->first_queue || options->queue_count)
        return "queues do not apply to Linux's own sockets: leave them out, or use XDP";
    return NULL;
}

static bool nothing_waits(struct io *io)
{
    (void)io;
    return false;
}

static struct io_losses no_losses(const struct io *io)
{
    (void)io;
    return (struct io_losses){0};
}

static void close_nothing(struct io *io)
{
    (void)io;
}

/* The TCP core only keeps the listeners' options here, so no frame is ever sent or received. */
struct io *kernel_io(void)
{
    static const struct io_operations operations = {
        .has_input = nothing_waits,
        .flush = nothing_waits,
        .losses = no_losses,
        .close = close_nothing,
    };
    static struct io io = {.operations = &operations};
    return &io;
}
