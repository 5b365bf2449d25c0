/* SPDX-License-Identifier: MIT */
#include "io/packet.h"

#include <errno.h>
#include <linux/if_packet.h>
#include <sys/socket.h>
#include <unistd.h>

struct packet_io {
    struct io io;
    int descriptor;
    uint32_t frame_size;
    uint64_t not_sent;
    /* Messages from `next` to `end` wait for room in the socket. */
    unsigned next;
    unsigned end;
    struct mmsghdr messages[IO_BATCH];
    struct iovec vectors[IO_BATCH];
    uint8_t frames[];
};

static bool has_input(struct io *io)
{
    (void)io;
    return false;
}

static bool flush(struct io *io)
{
    struct packet_io *packet = (struct packet_io *)io;
    while (packet->next < packet->end) {
        int sent = sendmmsg(packet->descriptor, packet->messages + packet->next,
                            packet->end - packet->next, MSG_DONTWAIT);
        if (sent < 0 && errno == EAGAIN)
            return true;
        packet->not_sent += sent < 0;
        packet->next += sent < 0 ? 1 : (unsigned)sent;
    }
    return false;
}

/* Frames that wait stay where they are, and nothing is lent until they have gone. */
static void fit(struct io *io, uint32_t longest_frame)
{
    ((struct packet_io *)io)->frame_size = (longest_frame + 63) / 64 * 64;
}

static unsigned lend(struct io *io, struct io_frame *frames)
{
    struct packet_io *packet = (struct packet_io *)io;
    if (flush(io))
        return 0;
    for (size_t i = 0; i < IO_BATCH; i++)
        frames[i].data = packet->frames + i * packet->frame_size;
    return IO_BATCH;
}

static void send_frames(struct io *io, const struct io_frame *frames, unsigned count)
{
    struct packet_io *packet = (struct packet_io *)io;
    packet->next = 0;
    packet->end = 0;
    for (unsigned i = 0; i < count; i++)
        if (frames[i].length > 0)
            packet->vectors[packet->end++] = (struct iovec){frames[i].data, frames[i].length};
    flush(io);
}

static struct io_counters counters(struct io *io)
{
    const struct packet_io *packet = (const struct packet_io *)io;
    return (struct io_counters){.not_sent = packet->not_sent,
                                .frames_out = packet->end - packet->next};
}

static void close_packet(struct io *io)
{
    close(((struct packet_io *)io)->descriptor);
}

/* With no queues, the functions that take one are never called. */
static const struct io_operations operations = {
    .has_input = has_input,
    .fit = fit,
    .lend = lend,
    .send = send_frames,
    .flush = flush,
    .counters = counters,
    .close = close_packet,
};

int packet_open(int ifindex, struct io_memory memory, struct io **io)
{
    struct packet_io *packet =
        memory.reserve(memory.context, sizeof(*packet) + (size_t)IO_BATCH * IO_LONGEST_FRAME);
    if (!packet)
        return -ENOMEM;
    packet->io.operations = &operations;
    for (unsigned i = 0; i < IO_BATCH; i++)
        packet->messages[i].msg_hdr =
            (struct msghdr){.msg_iov = &packet->vectors[i], .msg_iovlen = 1};

    /* Protocol 0 receives nothing. Like AF_XDP, it skips the queueing discipline. */
    packet->descriptor = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (packet->descriptor < 0)
        return -errno;
    struct sockaddr_ll device = {.sll_family = AF_PACKET, .sll_ifindex = ifindex};
    int on = 1;
    if (setsockopt(packet->descriptor, SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on)) < 0 ||
        bind(packet->descriptor, (struct sockaddr *)&device, sizeof(device)) < 0) {
        int error = -errno;
        close(packet->descriptor);
        return error;
    }
    *io = &packet->io;
    return 0;
}
