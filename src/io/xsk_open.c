/* SPDX-License-Identifier: MIT */
/* Binds the sockets, in the best mode that the kernel and the driver have. */
#include "io/budget.h"
#include "io/xsk_rings.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* Whether a call that has just failed with `busy` should be made again. */
static bool wait_if(bool busy, unsigned *retries)
{
    if (!busy || *retries == 0)
        return false;
    --*retries;
    usleep(XSK_BUSY_PAUSE_US);
    return true;
}

static unsigned queue_number(const struct xsk_io *xsk, unsigned index)
{
    return xsk->config.first_queue + index * xsk->config.queue_stride;
}

static bool must_copy(const struct xsk_io *xsk, unsigned index)
{
    return xsk->config.copy_policy == XSK_COPY ||
           (xsk->config.copies_from > 0 && queue_number(xsk, index) >= xsk->config.copies_from);
}

static int bind_queue(const struct xsk_io *xsk, unsigned index, uint16_t flags, unsigned retries,
                      struct xsk_outcome *outcome)
{
    struct sockaddr_xdp address = {
        .sxdp_family = AF_XDP,
        .sxdp_flags = flags,
        .sxdp_ifindex = (uint32_t)xsk->config.ifindex,
        .sxdp_queue_id = queue_number(xsk, index),
        .sxdp_shared_umem_fd = (uint32_t)xsk->queues[0].descriptor,
    };
    while (bind(xsk->queues[index].descriptor, (struct sockaddr *)&address, sizeof(address)) < 0) {
        if (!wait_if(errno == EBUSY, &retries)) {
            outcome->failed_queue = (int)address.sxdp_queue_id;
            return -errno;
        }
    }
    return 0;
}

/* A bind that the driver refuses would still mark the UMEM as multi-buffer, for every later one. */
static bool is_worth_trying(const struct xsk_config *config, uint16_t mode)
{
    if (!(mode & XSK_BIND_MULTI_BUFFER))
        return !config->needs_multi_buffer;
    return mode & XDP_COPY || config->zero_copy_takes_pieces;
}

/* A UMEM's first socket settles the mode; those that share it inherit that. */
static int bind_in_best_mode(struct xsk_io *xsk, unsigned index, unsigned retries,
                             struct xsk_outcome *outcome)
{
    static const uint16_t modes[] = {
        XDP_ZEROCOPY | XSK_BIND_MULTI_BUFFER,
        XDP_ZEROCOPY,
        XDP_COPY | XSK_BIND_MULTI_BUFFER,
        XDP_COPY,
    };
    size_t end = xsk->config.copy_policy == XSK_REQUIRE_ZERO_COPY ? 2 : 4;
    int error = -EOPNOTSUPP;

    for (size_t i = must_copy(xsk, index) ? 2 : 0; i < end; i++) {
        if (!is_worth_trying(&xsk->config, modes[i]))
            continue;
        outcome->failed_queue = -1;
        error = bind_queue(xsk, index, modes[i] | XDP_USE_NEED_WAKEUP, retries, outcome);
        outcome->zero_copy = modes[i] & XDP_ZEROCOPY;
        outcome->multi_buffer = modes[i] & XSK_BIND_MULTI_BUFFER;
        if (error == 0 || error == -EBUSY)
            break;
    }
    xsk->config.needs_multi_buffer |= !error && outcome->multi_buffer;
    return error;
}

/* Recent kernels then refuse to bind it to another interface, should it outlive our privileges. */
static int open_socket(struct xsk_io *xsk, unsigned index)
{
    int descriptor = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -errno;
    setsockopt(descriptor, SOL_SOCKET, SO_BINDTOIFINDEX, &xsk->config.ifindex, sizeof(int));
    xsk->queues[index].descriptor = descriptor;
    return 0;
}

static unsigned count_sharers(const struct xsk_io *xsk)
{
    unsigned count = 0;
    while (count < xsk->config.queue_count && must_copy(xsk, count) == must_copy(xsk, 0))
        count++;
    return count;
}

static int open_queue(struct xsk_io *xsk, unsigned index, struct xsk_outcome *outcome)
{
    const struct xsk_frames *frames = &xsk->config.frames;
    struct xsk_queue *queue = &xsk->queues[index];
    unsigned retries = XSK_BUSY_RETRIES;
    int error = 0;

    queue->area = xsk->area;
    queue->frame_count = frames->per_queue;
    if (index == 0) {
        size_t shared = frames->for_sending + (size_t)count_sharers(xsk) * frames->per_queue;
        do
            error = xsk_register_umem(queue->descriptor, xsk->area, shared * frames->size,
                                      frames->size, xsk->config.has_metadata);
        while (wait_if(error == -ENOBUFS, &retries));
    }
    if (!error)
        error =
            xsk_make_rings(xsk, index, frames->for_sending + (uint64_t)index * frames->per_queue);
    if (!error)
        error = index == 0 ? bind_in_best_mode(xsk, index, XSK_BUSY_RETRIES, outcome)
                           : bind_queue(xsk, index, XDP_SHARED_UMEM, XSK_BUSY_RETRIES, outcome);
    queue->zero_copy = outcome->zero_copy;
    return error;
}

/* Sockets that share a UMEM share its mode, so one that differs registers its frames by itself. */
static int open_queue_apart(struct xsk_io *xsk, unsigned index, struct xsk_outcome *outcome)
{
    const struct xsk_frames *frames = &xsk->config.frames;
    struct xsk_queue *queue = &xsk->queues[index];
    struct xsk_outcome own = {.failed_queue = -1};
    size_t size = (size_t)frames->per_queue * frames->size;
    unsigned retries = XSK_BUSY_RETRIES;
    int error;

    queue->area = xsk->area + (size_t)frames->for_sending * frames->size + index * size;
    queue->frame_count = frames->per_queue;
    do
        error = xsk_register_umem(queue->descriptor, queue->area, size, frames->size, false);
    while (wait_if(error == -ENOBUFS, &retries));
    if (!error)
        error = xsk_make_rings(xsk, index, 0);
    if (!error)
        error = bind_in_best_mode(xsk, index, XSK_BUSY_RETRIES, &own);
    outcome->failed_queue = own.failed_queue;
    return error;
}

static void start_sending(struct xsk_io *xsk)
{
    /* Optional: without it, copy mode sends 32 frames a call. */
    unsigned budget = XSK_MAX_TX_FRAMES;
    setsockopt(xsk->queues[0].descriptor, SOL_XDP, XSK_OPTION_TX_BUDGET, &budget, sizeof(budget));

    xsk->zero_copy = xsk->queues[0].zero_copy;
    xsk->slot_chunks = 1;
    xsk->metadata_size = xsk->config.has_metadata ? XSK_METADATA_SIZE : 0;
    for (uint32_t i = 0; i < xsk->config.frames.for_sending; i++)
        xsk->free_frames[xsk->free_count++] = i * xsk->frame_size;
}

static struct xsk_io *reserve(const struct xsk_config *config, struct io_memory memory,
                              struct xsk_outcome *outcome)
{
    struct xsk_frames frames = config->frames;
    if (config->sender)
        frames.for_sending = 0;
    outcome->locked_bytes =
        (frames.for_sending + (size_t)config->queue_count * frames.per_queue) * frames.size;

    struct xsk_io *xsk =
        memory.reserve(memory.context, sizeof(*xsk) + config->queue_limit * sizeof(*xsk->queues));
    uint8_t *area = memory.reserve(memory.context, outcome->locked_bytes);
    if (!xsk || !area)
        return NULL;
    xsk->io.operations = config->sender ? &xsk_receiver_operations : &xsk_operations;
    xsk->area = area;
    xsk->frame_size = frames.size;
    xsk->config = *config;
    xsk->config.frames = frames;
    for (unsigned i = 0; i < config->queue_limit; i++)
        xsk->queues[i].descriptor = -1;
    return xsk;
}

int xsk_open(const struct xsk_config *config, struct io_memory memory, struct io **io,
             struct xsk_outcome *outcome)
{
    *outcome = (struct xsk_outcome){.failed_queue = -1};
    struct xsk_io *xsk = reserve(config, memory, outcome);
    if (!xsk) {
        if (config->sender)
            config->sender->operations->close(config->sender);
        return -ENOMEM;
    }
    int error = 0;
    for (unsigned i = 0; i < config->queue_count + config->spare_sockets && !error; i++)
        error = open_socket(xsk, i);
    unsigned sharers = count_sharers(xsk);
    for (unsigned i = 0; i < config->queue_count && !error; i++)
        error = i < sharers ? open_queue(xsk, i, outcome) : open_queue_apart(xsk, i, outcome);
    if (error) {
        xsk_close(&xsk->io);
        return error;
    }
    xsk->io.queue_count = config->queue_count;
    if (!config->sender)
        start_sending(xsk);
    *io = &xsk->io;
    return 0;
}

/* What is reserved cannot be given back, so after a failure the queue keeps it for the next try. */
static int find_frames(struct xsk_io *xsk, struct xsk_queue *queue, struct io_memory memory,
                       unsigned missing)
{
    if (queue->area)
        return 0;
    struct budget_need need = {xsk->frame_size, .queues = missing,
                               .queues_per_worker = xsk->config.queue_limit};
    size_t ample = 2 * budget_divide(&need, SIZE_MAX).wanted;
    queue->frame_count =
        budget_divide(&need, budget_left(queue->descriptor, ample)).frames.per_queue;
    queue->area = memory.reserve(memory.context, (size_t)queue->frame_count * xsk->frame_size);
    return queue->area ? 0 : -ENOMEM;
}

int xsk_add_queue(struct io *io, struct io_memory memory, unsigned missing,
                  struct xsk_outcome *outcome)
{
    struct xsk_io *xsk = (struct xsk_io *)io;
    unsigned index = io->queue_count;
    struct xsk_queue *queue = &xsk->queues[index];
    *outcome = (struct xsk_outcome){.failed_queue = -1};

    int error = queue->descriptor < 0 ? open_socket(xsk, index) : 0;
    if (!error)
        error = find_frames(xsk, queue, memory, missing);
    outcome->locked_bytes = (size_t)queue->frame_count * xsk->frame_size;
    if (!error)
        error = xsk_register_umem(queue->descriptor, queue->area, outcome->locked_bytes,
                                  xsk->frame_size, false);
    if (error)
        return error;

    error = xsk_make_rings(xsk, index, 0);
    if (!error)
        error = bind_in_best_mode(xsk, index, 0, outcome);
    if (error) {
        xsk_close_socket(queue);
        return error;
    }
    queue->zero_copy = outcome->zero_copy;
    io->queue_count++;
    return 0;
}

void xsk_close(struct io *io)
{
    struct xsk_io *xsk = (struct xsk_io *)io;
    for (unsigned i = xsk->config.queue_limit; i > 0; i--)
        xsk_close_socket(&xsk->queues[i - 1]);
    if (xsk->config.sender)
        xsk->config.sender->operations->close(xsk->config.sender);
}
