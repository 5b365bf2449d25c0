/* SPDX-License-Identifier: MIT */
/* Frames on their way out: from TCP, through their next hop's address, to the socket. */
#include "runtime/next_hop.h"

enum {
    /* Then the ACKs that have come in meanwhile get their turn. */
    BATCHES_PER_ROUND = 4,
    MAX_HELD_FRAMES = 1024,
    /* While the kernel takes nothing, as on a link that is down, we ask less and less often. */
    FIRST_RETRY_US = 50,
    LAST_RETRY_US = 1000000,
};

/* RFC 1122 §2.3.2.2: a frame waits while its next hop is being resolved. */
struct held_frame {
    struct link link;
    uint32_t length;
    uint8_t data[];
};

void egress_init(struct pillion_worker *worker)
{
    next_hop_report_gaps(worker);
    worker->send_retry_delay = FIRST_RETRY_US;
    list_init(&worker->held);
    pool_init(&worker->held_pool, worker->arena,
              sizeof(struct held_frame) + worker->stack->frame_size, POOL_PAYLOAD);
}

static void hold(struct pillion_worker *worker, const struct tcp_frame *frame)
{
    struct held_frame *held =
        worker->held_count < MAX_HELD_FRAMES ? pool_allocate(&worker->held_pool) : NULL;
    if (!held) {
        worker->counters.drop_unreachable++;
        return;
    }
    held->length = frame->length;
    memcpy(held->data, frame->data, frame->length);
    list_append(&worker->held, &held->link);
    worker->held_count++;
    worker->counters.frames_held_for_neighbour++;
}

/* The kernel ends every resolution with a notice, so no frame is held for ever. */
static void send_held_frames(struct pillion_worker *worker)
{
    struct io *io = worker->io;
    struct io_frame frames[IO_BATCH];
    unsigned room = io->operations->lend(io, frames);
    unsigned count = 0;
    struct link *at = worker->held.next;

    while (at != &worker->held && count < room) {
        struct held_frame *held = container_of(at, struct held_frame, link);
        at = at->next;
        enum frame_fate fate = next_hop_address(
            worker, &(struct tcp_frame){.data = held->data, .length = held->length}, true);
        if (fate == FRAME_MUST_WAIT)
            continue;
        if (fate == FRAME_READY) {
            memcpy(frames[count].data, held->data, held->length);
            frames[count++].length = held->length;
        } else if (fate == FRAME_UNREACHABLE) {
            struct flow flow = segment_written_flow(held->data);
            tcp_unreachable(worker->tcp, &flow);
            worker->counters.drop_unreachable++;
        }
        link_remove(&held->link);
        pool_free(&worker->held_pool, held);
        worker->held_count--;
    }
    worker->held_may_move = at != &worker->held;
    if (unlikely(worker->taps))
        tap_sending(worker->taps, frames, count);
    if (count > 0)
        io->operations->send(io, frames, count);
}

/* False if the frame cannot leave now. */
static bool address_frame(struct pillion_worker *worker, const struct tcp_frame *frame)
{
    if (next_hop_follow_hint(&worker->paths, frame))
        return true;
    enum frame_fate fate = !frame->route_hint && frame->is_hasty
                               ? next_hop_address_in_haste(worker, frame)
                               : next_hop_address(worker, frame, false);
    if (fate == FRAME_MUST_WAIT)
        hold(worker, frame);
    else if (fate == FRAME_UNREACHABLE)
        worker->counters.drop_unreachable++;
    return fate == FRAME_READY;
}

/* False if there were no buffers. */
static bool send_batch(struct pillion_worker *worker)
{
    struct io *io = worker->io;
    struct io_frame frames[IO_BATCH];
    struct tcp_frame written[IO_BATCH];

    unsigned room = io->operations->lend(io, frames);
    for (unsigned i = 0; i < room; i++)
        written[i].data = frames[i].data;
    unsigned count = tcp_output(worker->tcp, written, room);
    for (unsigned i = 0; i < count; i++)
        frames[i].length = address_frame(worker, &written[i]) ? written[i].length : 0;
    if (unlikely(worker->taps))
        tap_sending(worker->taps, frames, count);
    if (count > 0)
        io->operations->send(io, frames, count);
    return room > 0;
}

bool worker_transmit(struct pillion_worker *worker)
{
    if (unlikely(worker->held_may_move))
        send_held_frames(worker);

    bool had_buffers = true;
    unsigned batches = 0;
    for (; batches < BATCHES_PER_ROUND && had_buffers && tcp_has_output(worker->tcp); batches++)
        had_buffers = send_batch(worker);
    worker->batches_sent = batches;
    worker->send_is_stuck = worker->io->operations->flush(worker->io) || !had_buffers;

    bool made_progress = batches > (had_buffers ? 0 : 1); /* one without buffers sent nothing */
    if (likely(!worker->send_is_stuck) || made_progress)
        worker->send_retry_delay = FIRST_RETRY_US;
    else
        worker->send_retry_delay = min_u32(2 * worker->send_retry_delay, LAST_RETRY_US);
    return had_buffers &&
           (tcp_has_output(worker->tcp) || (worker->held_may_move && !worker->send_is_stuck));
}
