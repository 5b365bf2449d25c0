/* SPDX-License-Identifier: MIT */
/*
 * Creates the UMEM and binds the sockets, in the best mode that the kernel and the driver have.
 *
 * A fill ring must be stocked before the bind: a zero-copy driver takes its first buffers then, and
 * igb never looks again if there are none. libxdp's set-up allows that for a UMEM's first socket
 * only, so just its ring helpers are used.
 */
#include "io/xsk_rings.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* The kernel frees a closed socket's queue and locked memory later, from a work queue. */
    BUSY_RETRIES = 400,
    BUSY_PAUSE_US = 5000,
};

/* Frames are locked memory, so each queue gets fewer as there are more queues. */
static uint32_t frames_per_queue(const struct xsk_config *config)
{
    if (config->queue_count == 1 && config->frame_size == XSK_SMALL_FRAME)
        return 2048;
    return config->queue_count <= 4 ? 1024 : 512;
}

/* Whether a call that has just failed with `busy` should be made again. */
static bool wait_if(int busy, unsigned *tries)
{
    if (errno != busy || ++*tries > BUSY_RETRIES)
        return false;
    usleep(BUSY_PAUSE_US);
    return true;
}

static int register_umem(const struct xsk_io *xsk, int socket, size_t size)
{
    /* Later kernels read a field where these headers have padding. */
    struct xdp_umem_reg umem;
    memset(&umem, 0, sizeof(umem));
    umem.addr = (uintptr_t)xsk->area;
    umem.len = size;
    umem.chunk_size = xsk->frame_size;

    for (unsigned tries = 0; setsockopt(socket, SOL_XDP, XDP_UMEM_REG, &umem, sizeof(umem)) < 0;)
        if (!wait_if(ENOBUFS, &tries))
            return -errno;
    return 0;
}

struct ring_kind {
    int option;
    off_t page_offset;
    size_t entry_size;
    size_t layout; /* where xdp_mmap_offsets describes it */
};

static const struct ring_kind ring_kinds[XSK_RINGS] = {
    [XSK_FILL] = {XDP_UMEM_FILL_RING, XDP_UMEM_PGOFF_FILL_RING, sizeof(uint64_t),
                  offsetof(struct xdp_mmap_offsets, fr)},
    [XSK_COMPLETION] = {XDP_UMEM_COMPLETION_RING, XDP_UMEM_PGOFF_COMPLETION_RING, sizeof(uint64_t),
                        offsetof(struct xdp_mmap_offsets, cr)},
    [XSK_RX] = {XDP_RX_RING, XDP_PGOFF_RX_RING, sizeof(struct xdp_desc),
                offsetof(struct xdp_mmap_offsets, rx)},
    [XSK_TX] = {XDP_TX_RING, XDP_PGOFF_TX_RING, sizeof(struct xdp_desc),
                offsetof(struct xdp_mmap_offsets, tx)},
};

/* `ring` is an xsk_ring_prod or an xsk_ring_cons, which have the same fields. */
static int map_ring(struct xsk_queue *queue, enum xsk_ring which, uint32_t entries, void *ring)
{
    const struct ring_kind *kind = &ring_kinds[which];
    struct xdp_mmap_offsets layouts;
    socklen_t size = sizeof(layouts);
    if (setsockopt(queue->descriptor, SOL_XDP, kind->option, &entries, sizeof(entries)) < 0 ||
        getsockopt(queue->descriptor, SOL_XDP, XDP_MMAP_OFFSETS, &layouts, &size) < 0)
        return -errno;

    const struct xdp_ring_offset *layout = (const void *)((const char *)&layouts + kind->layout);
    size_t length = layout->desc + entries * kind->entry_size;
    char *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                       queue->descriptor, kind->page_offset);
    if (start == MAP_FAILED)
        return -errno;
    queue->mappings[which] = (struct iovec){start, length};

    struct xsk_ring_prod mapped = {
        .mask = entries - 1,
        .size = entries,
        .producer = (void *)(start + layout->producer),
        .consumer = (void *)(start + layout->consumer),
        .flags = (void *)(start + layout->flags),
        .ring = start + layout->desc,
    };
    memcpy(ring, &mapped, sizeof(mapped));
    return 0;
}

static int make_rings(struct xsk_io *xsk, const struct xsk_config *config, unsigned index)
{
    struct xsk_queue *queue = &xsk->queues[index];
    uint32_t count = frames_per_queue(config);

    /* Twice the need: the kernel says late how far it has read. */
    int error = map_ring(queue, XSK_FILL, 2 * count, &queue->fill);
    if (!error)
        error = map_ring(queue, XSK_COMPLETION, XSK_TX_FRAMES, &queue->completion);
    if (!error)
        error = map_ring(queue, XSK_RX, count, &queue->rx);
    if (!error && index == 0)
        error = map_ring(queue, XSK_TX, XSK_TX_FRAMES, &xsk->tx);
    if (error)
        return error;

    uint64_t first = XSK_TX_FRAMES + (uint64_t)index * count;
    for (uint32_t i = 0; i < count; i++)
        *xsk_ring_prod__fill_addr(&queue->fill, queue->fill.cached_prod++) =
            (first + i) * xsk->frame_size;
    xsk_ring_prod__submit(&queue->fill, count);
    return 0;
}

static uint32_t queue_id(const struct xsk_config *config, unsigned index)
{
    return config->first_queue + index * config->queue_stride;
}

static int bind_queue(const struct xsk_io *xsk, const struct xsk_config *config, unsigned index,
                      uint16_t flags)
{
    struct sockaddr_xdp address = {
        .sxdp_family = AF_XDP,
        .sxdp_flags = flags,
        .sxdp_ifindex = (uint32_t)config->ifindex,
        .sxdp_queue_id = queue_id(config, index),
        .sxdp_shared_umem_fd = (uint32_t)xsk->queues[0].descriptor,
    };
    int socket = xsk->queues[index].descriptor;
    for (unsigned tries = 0; bind(socket, (struct sockaddr *)&address, sizeof(address)) < 0;)
        if (!wait_if(EBUSY, &tries))
            return -errno;
    return 0;
}

/* The first socket settles the mode; those that share its UMEM inherit it. */
static int bind_first_queue(const struct xsk_io *xsk, const struct xsk_config *config,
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
        error = bind_queue(xsk, config, 0, modes[i] | XDP_USE_NEED_WAKEUP);
        outcome->zero_copy = modes[i] & XDP_ZEROCOPY;
        outcome->multi_buffer = modes[i] & XSK_BIND_MULTI_BUFFER;
        if (error == 0 || error == -EBUSY)
            break;
    }
    return error;
}

static int open_queue(struct xsk_io *xsk, const struct xsk_config *config, unsigned index,
                      struct xsk_outcome *outcome)
{
    int descriptor = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -errno;
    xsk->queues[xsk->io.queue_count++].descriptor = descriptor;

    int error = index == 0 ? register_umem(xsk, descriptor, outcome->locked_bytes) : 0;
    if (!error)
        error = make_rings(xsk, config, index);
    if (error)
        return error;
    error = index == 0 ? bind_first_queue(xsk, config, outcome)
                       : bind_queue(xsk, config, index, XDP_SHARED_UMEM);
    if (error)
        outcome->failed_queue = (int)queue_id(config, index);
    return error;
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

    for (unsigned i = 0; i < config->queue_count; i++) {
        int error = open_queue(xsk, config, i, outcome);
        if (error) {
            xsk_close(&xsk->io);
            return error;
        }
    }
    xsk->zero_copy = outcome->zero_copy;
    start_sending(xsk);
    *io = &xsk->io;
    return 0;
}

void xsk_close(struct io *io)
{
    while (io->queue_count > 0) {
        struct xsk_queue *queue = &((struct xsk_io *)io)->queues[--io->queue_count];
        for (int ring = 0; ring < XSK_RINGS; ring++)
            if (queue->mappings[ring].iov_base)
                munmap(queue->mappings[ring].iov_base, queue->mappings[ring].iov_len);
        close(queue->descriptor);
    }
}
