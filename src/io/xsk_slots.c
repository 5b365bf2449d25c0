/* SPDX-License-Identifier: MIT */
/*
 * Sending with metadata, or in several descriptors. A frame is written whole into a slot: a run of
 * the UMEM's chunks, each of which becomes a descriptor. The slot is free once all are completed.
 */
#include "io/xsk_rings.h"

/* The kernel's struct xsk_tx_metadata, as far as a checksum needs it. */
struct tx_metadata {
    uint64_t flags;
    uint16_t checksum_start;
    uint16_t checksum_offset;
};

enum {
    METADATA_REQUESTS_CHECKSUM = 1 << 1
};

static const struct tx_metadata no_request = {0};

static uint32_t chunk_of(const struct xsk_io *xsk, uint64_t address)
{
    return (uint32_t)address >> __builtin_ctz(xsk->frame_size);
}

static uint32_t piece_size(const struct xsk_io *xsk)
{
    return xsk->frame_size - xsk->metadata_size;
}

static void free_if_idle(struct xsk_io *xsk, uint32_t first_chunk)
{
    if (first_chunk + xsk->slot_chunks > xsk->config.frames.for_sending)
        return;
    for (uint32_t i = 0; i < xsk->slot_chunks; i++)
        if (xsk->is_with_kernel[first_chunk + i])
            return;
    xsk->free_frames[xsk->free_count++] = first_chunk * xsk->frame_size;
}

/* It does not wait for the chunks that are out: some drivers complete them only as more follow. */
void xsk_slots_fit(struct io *io, uint32_t longest_frame)
{
    struct xsk_io *xsk = (struct xsk_io *)io;
    uint32_t chunks = xsk->config.frames.for_sending;

    if (!xsk->uses_slots) {
        memset(xsk->is_with_kernel, true, chunks);
        for (unsigned i = 0; i < xsk->free_count; i++)
            xsk->is_with_kernel[chunk_of(xsk, xsk->free_frames[i])] = false;
    }
    xsk->slot_chunks = (longest_frame + piece_size(xsk) - 1) / piece_size(xsk);
    xsk->uses_slots = xsk->slot_chunks > 1 || xsk->metadata_size > 0;
    xsk->free_count = 0;
    for (uint32_t first = 0; first < chunks; first += xsk->slot_chunks)
        free_if_idle(xsk, first);
}

void xsk_slots_reap(struct xsk_io *xsk)
{
    struct xsk_ring_cons *completion = &xsk->queues[0].completion;
    uint32_t first = 0;
    uint32_t count = xsk_ring_cons__peek(completion, XSK_MAX_TX_FRAMES, &first);
    if (count == 0)
        return;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t chunk = chunk_of(xsk, *xsk_ring_cons__comp_addr(completion, first + i));
        xsk->is_with_kernel[chunk] = false;
        free_if_idle(xsk, chunk - chunk % xsk->slot_chunks);
    }
    xsk_ring_cons__release(completion, count);
}

/* Never inlined, so that the plain path stays as small as it is without them. */
__attribute__((noinline)) unsigned xsk_slots_lend(struct xsk_io *xsk, struct io_frame *frames)
{
    xsk_slots_reap(xsk);
    unsigned count = min_u32(xsk->free_count, IO_BATCH);
    uint8_t *start = xsk->area + xsk->metadata_size;
    const uint32_t *top = xsk->free_frames + xsk->free_count;
    for (unsigned i = 0; i < count; i++)
        frames[i] = (struct io_frame){.data = start + *--top};
    return count;
}

/* Zero-copy drivers read the metadata whatever the options say, so none may be left from before. */
static void queue_piece(struct xsk_io *xsk, uint8_t *data, uint32_t length, uint32_t options,
                        struct tx_metadata request)
{
    uint64_t address = (uint64_t)(data - xsk->area);
    if (xsk->metadata_size > 0)
        memcpy(data - xsk->metadata_size, &request, sizeof(request));
    xsk->is_with_kernel[chunk_of(xsk, address)] = true;
    *xsk_ring_prod__tx_desc(&xsk->tx, xsk->tx.cached_prod++) =
        (struct xdp_desc){address, length, options};
}

static void queue_whole(struct xsk_io *xsk, const struct io_frame *frame)
{
    if (!frame->checksum_start) {
        queue_piece(xsk, frame->data, frame->length, 0, no_request);
        return;
    }
    const struct tx_metadata request = {METADATA_REQUESTS_CHECKSUM, frame->checksum_start,
                                        TCP_CHECKSUM_AT};
    queue_piece(xsk, frame->data, frame->length, XSK_DESCRIPTOR_HAS_METADATA, request);
    xsk->checksum_requests++;
}

static void queue_in_pieces(struct xsk_io *xsk, const struct io_frame *frame)
{
    size_t size = piece_size(xsk);
    size_t last = (frame->length - 1) / size;
    uint32_t rest = (uint32_t)(frame->length - last * size);

    /* If the UMEM has metadata, the kernel wants room for it in front of every descriptor. */
    for (size_t i = last; i > 0 && xsk->metadata_size > 0; i--)
        memmove(frame->data + i * xsk->frame_size, frame->data + i * size, i == last ? rest : size);
    for (size_t i = 0; i < last; i++)
        queue_piece(xsk, frame->data + i * xsk->frame_size, (uint32_t)size,
                    XSK_DESCRIPTOR_CONTINUES, no_request);
    queue_piece(xsk, frame->data + last * xsk->frame_size, rest, 0, no_request);
    xsk->sent_in_pieces++;
}

/* The ring has room for every chunk, and the kernel is shown only whole frames. */
__attribute__((noinline)) void xsk_slots_queue(struct xsk_io *xsk, const struct io_frame *frames,
                                               unsigned count)
{
    uint32_t before = xsk->tx.cached_prod;
    xsk->free_count -= count;
    for (const struct io_frame *frame = frames; frame < frames + count; frame++) {
        if (unlikely(frame->length == 0))
            free_if_idle(xsk, chunk_of(xsk, (uint64_t)(frame->data - xsk->area)));
        else if (frame->length <= piece_size(xsk))
            queue_whole(xsk, frame);
        else
            queue_in_pieces(xsk, frame);
    }
    xsk_ring_prod__submit(&xsk->tx, xsk->tx.cached_prod - before);
}
