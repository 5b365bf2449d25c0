/* SPDX-License-Identifier: MIT */
/* Checks that need more than one stack's present state: its frames, its past, and its peer. */
#include "network/world.h"

#include <stdio.h>

void trace_frame(const struct host *host, const char *verb, const struct segment *segment)
{
    const struct segment_header *header = &segment->header;
    if (!host->world->traces)
        return;
    printf("%11.6f host %u %s %5u>%-5u ", (double)host->world->now / 1e6, host->index, verb,
           segment->flow.remote_port, segment->flow.local_port);
    for (unsigned bit = 0; bit < 5; bit++)
        putchar(header->flags & 1U << bit ? "FSRPA"[bit] : '.');
    printf(" seq %u ack %u length %u window %u timestamps %u %u\n", header->seq, header->ack,
           segment->length, header->window, header->ts_value, header->ts_echo);
}

void observe_frame(const struct host *host, const uint8_t *frame, uint32_t length)
{
    struct piece piece = {frame, length};
    struct segment segment;

    if (length < ETHERNET_MINIMUM || length > ETHERNET_HEADER + host->mtu)
        world_fail(host->world, "a frame of %u bytes at an MTU of %u", length, host->mtu);
    if (segment_parse(&segment, &piece, 1, false) != PARSE_OK)
        world_fail(host->world, "host %u sent a malformed frame", host->index);
    trace_frame(host, "sends", &segment);
    if (segment.length > host->world->plan.links[!host->index].clamped_mss)
        world_fail(host->world, "a segment of %u bytes exceeds the peer's MSS", segment.length);
}

static unsigned readiness(const struct tcp_connection *c)
{
    return tcp_is_readable(c) | tcp_is_writable(c) << 1 | (tcp_error(c) != 0) << 2;
}

void observe_events(const struct application *application)
{
    if (!application->connection || application->has_event)
        return;
    unsigned gained = readiness(application->connection) & ~application->readiness;
    if (gained)
        world_fail(application->host->world, "session %u on host %u became %s without an event",
                   application->session, application->host->index,
                   gained & 4   ? "failed"
                   : gained & 1 ? "readable"
                                : "writable");
}

static bool is_synchronised(const struct tcp_connection *c)
{
    return c && c->entry.state >= TCP_STATE_ESTABLISHED;
}

static void compare_with_past(struct application *application, const struct tcp_connection *c)
{
    struct world *world = application->host->world;
    if (application->was_synchronised) {
        if (seq_before(c->snd_una, application->last_snd_una) ||
            seq_before(c->rcv_edge, application->last_rcv_edge))
            world_fail(world, "session %u: a window moved back", application->session);
        world->reach->sequence_wraps += c->snd_una < application->last_snd_una;
        world->reach->timestamp_wraps +=
            c->timestamps && c->ts_recent < application->last_ts_recent;
    }
    application->was_synchronised = true;
    application->last_snd_una = c->snd_una;
    application->last_rcv_edge = c->rcv_edge;
    application->last_ts_recent = c->ts_recent;
}

static void compare_with_peer(const struct application *application, const struct tcp_connection *c)
{
    const struct tcp_connection *peer = application->peer->connection;
    if (!is_synchronised(peer))
        return;
    if (!seq_between(peer->rcv_nxt, c->snd_una, c->snd_nxt))
        world_fail(application->host->world,
                   "session %u: the two ends disagree on what has arrived", application->session);
    if (seq_after(c->snd_nxt, peer->rcv_edge))
        world_fail(application->host->world, "session %u: host %u sent beyond the peer's window",
                   application->session, application->host->index);
}

void observe_connection(struct application *application)
{
    const struct tcp_connection *c = application->connection;
    struct reach *reach = application->host->world->reach;
    if (!c)
        return;

    application->readiness = readiness(c);
    reach->steps_in_syn_received += c->entry.state == TCP_STATE_SYN_RECEIVED;
    reach->steps_in_fin_wait_2 += c->entry.state == TCP_STATE_FIN_WAIT_2;
    reach->steps_in_closing += c->entry.state == TCP_STATE_CLOSING;
    reach->steps_in_last_ack += c->entry.state == TCP_STATE_LAST_ACK;
    if (is_synchronised(c)) {
        reach->steps_without_timestamps += !c->timestamps;
        reach->steps_without_scaling += c->rcv_scale == 0;
        compare_with_past(application, c);
        compare_with_peer(application, c);
    }
}
