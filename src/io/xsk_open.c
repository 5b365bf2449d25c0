/* SPDX-License-Identifier: MIT */
/* Creates the UMEM and binds the sockets, in the best mode that the kernel and the driver have. */
#include "io/xsk_rings.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* With the sending frames, 6 MiB for up to two queues: under the usual memory-lock limit. */
    RX_FRAMES_ALONE = 2048,
    RX_FRAMES_EACH = 1024,
    /* The kernel frees a closed socket's queue and locked memory later, from a work queue. */
    BUSY_RETRIES = 400,
    BUSY_PAUSE_US = 5000,
};

static uint32_t frames_per_queue(const struct xsk_config *config)
{
    return config->queue_count == 1 ? RX_FRAMES_ALONE : RX_FRAMES_EACH;
}

static int create_umem(struct xsk_io *xsk, const struct xsk_config *config, size_t size)
{
    struct xsk_umem_config umem = {
        /* Twice the need: the kernel says late how far it has read. */
        .fill_size = 2 * frames_per_queue(config),
        .comp_size = XSK_TX_FRAMES,
        .frame_size = config->frame_size,
    };
    for (unsigned tries = 0;; tries++) {
        int error = xsk_umem__create(&xsk->umem, xsk->area, size, &xsk->queues[0].fill,
                                     &xsk->queues[0].completion, &umem);
        if (error != -ENOBUFS || tries == BUSY_RETRIES)
            return error;
        usleep(BUSY_PAUSE_US);
    }
}

static int bind_queue(struct xsk_io *xsk, const struct xsk_config *config, unsigned index,
                      uint16_t flags)
{
    struct xsk_queue *queue = &xsk->queues[index];
    struct xsk_socket_config options = {
        .rx_size = frames_per_queue(config),
        .tx_size = XSK_TX_FRAMES,
        .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
        .bind_flags = flags | XDP_USE_NEED_WAKEUP,
    };
    for (unsigned tries = 0;; tries++) {
        int error = xsk_socket__create_shared(&queue->socket, config->device,
                                              config->first_queue + index * config->queue_stride,
                                              xsk->umem, &queue->rx, index == 0 ? &xsk->tx : NULL,
                                              &queue->fill, &queue->completion, &options);
        if (error != -EBUSY || tries == BUSY_RETRIES)
            return error;
        usleep(BUSY_PAUSE_US);
    }
}

/* The first socket settles the mode; those that share its UMEM inherit it. */
static int bind_first_queue(struct xsk_io *xsk, const struct xsk_config *config,
                            struct xsk_outcome *outcome)
{
    static const uint16_t modes[] = {
        XDP_ZEROCOPY | XSK_BIND_MULTI_BUFFER,
        XDP_ZEROCOPY,
        XDP_COPY | XSK_BIND_MULTI_BUFFER,
        XDP_COPY,
    };
    size_t end = config->copy_policy == XSK_REQUIRE_ZERO_COPY ? 2 : 4;
    int error = 0;

    for (size_t i = config->copy_policy == XSK_COPY ? 2 : 0; i < end; i++) {
        error = bind_queue(xsk, config, 0, modes[i]);
        outcome->zero_copy = modes[i] & XDP_ZEROCOPY;
        outcome->multi_buffer = modes[i] & XSK_BIND_MULTI_BUFFER;
        if (error == 0 || error == -EBUSY)
            break;
    }
    return error;
}

static void start_queue(struct xsk_io *xsk, const struct xsk_config *config, unsigned index)
{
    struct xsk_queue *queue = &xsk->queues[index];
    uint32_t count = frames_per_queue(config);
    uint64_t first = XSK_TX_FRAMES + (uint64_t)index * count;

    queue->descriptor = xsk_socket__fd(queue->socket);
    fcntl(queue->descriptor, F_SETFD, FD_CLOEXEC);
    for (uint32_t i = 0; i < count; i++)
        *xsk_ring_prod__fill_addr(&queue->fill, queue->fill.cached_prod++) =
            (first + i) * xsk->frame_size;
    xsk_ring_prod__submit(&queue->fill, count);
    xsk->io.queue_count++;
}

static void start_sending(struct xsk_io *xsk)
{
    /* Optional: without it, copy mode sends 32 frames a call. */
    unsigned budget = XSK_TX_FRAMES;
    setsockopt(xsk->queues[0].descriptor, SOL_XDP, XSK_OPTION_TX_BUDGET, &budget, sizeof(budget));

    for (uint32_t i = 0; i < XSK_TX_FRAMES; i++)
        xsk->free_frames[xsk->free_count++] = i * xsk->frame_size;
}

int xsk_open(const struct xsk_config *config, struct io_memory memory, struct io **io,
             struct xsk_outcome *outcome)
{
    size_t frames = XSK_TX_FRAMES + (size_t)config->queue_count * frames_per_queue(config);
    *outcome =
        (struct xsk_outcome){.locked_bytes = frames * config->frame_size, .failed_queue = -1};

    struct xsk_io *xsk =
        memory.reserve(memory.context, sizeof(*xsk) + config->queue_count * sizeof(*xsk->queues));
    uint8_t *area = memory.reserve(memory.context, outcome->locked_bytes);
    if (!xsk || !area)
        return -ENOMEM;
    xsk->io.operations = &xsk_operations;
    xsk->area = area;
    xsk->frame_size = config->frame_size;

    int error = create_umem(xsk, config, outcome->locked_bytes);
    if (error)
        return error;

    for (unsigned i = 0; i < config->queue_count; i++) {
        error = i == 0 ? bind_first_queue(xsk, config, outcome) : bind_queue(xsk, config, i, 0);
        if (error) {
            outcome->failed_queue = (int)(config->first_queue + i * config->queue_stride);
            xsk_close(&xsk->io);
            return error;
        }
        start_queue(xsk, config, i);
    }
    xsk->zero_copy = outcome->zero_copy;
    start_sending(xsk);
    *io = &xsk->io;
    return 0;
}

void xsk_close(struct io *io)
{
    struct xsk_io *xsk = (struct xsk_io *)io;
    while (io->queue_count > 0)
        xsk_socket__delete(xsk->queues[--io->queue_count].socket);
    xsk_umem__delete(xsk->umem);
}
