/* SPDX-License-Identifier: MIT */
/* What the application may read of a connection, and change in it. */
#include "tcp/connection.h"

int tcp_error(const struct tcp_connection *connection)
{
    return connection->error;
}

bool tcp_is_delivered(const struct tcp_connection *connection)
{
    return connection->delivered;
}

struct tcp_status tcp_status(const struct tcp_stack *stack, const struct tcp_connection *c)
{
    static const struct flight empty;
    const struct flight *flight = c->flight ? c->flight : &empty;
    return (struct tcp_status){
        .flow = c->entry.flow,
        .state = c->entry.state,
        .recovery = c->recovery,
        .soft_error = c->soft_error,
        .unread = c->received.length,
        .unacknowledged = c->sending.length,
        .receive_limit = c->receive_limit,
        .send_limit = send_capacity(c),
        .mss = c->mss,
        .advertised_mss = stack_advertised_mss(stack, &c->entry.flow, &c->settings),
        .path_mtu = path_mtu(stack, c),
        .congestion_window = c->congestion.window,
        .slow_start_threshold = c->congestion.threshold,
        .segments_in_flight = flight->count,
        .segments_sacked = flight->sacked,
        .segments_lost = flight->lost,
        .segments_resent = flight->resent,
        .reordering = c->reordering,
        .smoothed_rtt = c->rtt.smoothed,
        .min_rtt = c->rtt.minimum,
        .retransmission_timeout = c->rtt.timeout,
        .timestamps = c->timestamps,
        .sack = c->sack,
        .ecn = c->ecn,
    };
}

struct tcp_settings tcp_settings(const struct tcp_connection *connection)
{
    return connection->settings;
}

void tcp_configure(struct tcp_stack *stack, struct tcp_connection *c,
                   const struct tcp_settings *settings)
{
    const struct tcp_settings old = c->settings;
    c->settings = *settings;
    if (settings->receive_buffer != old.receive_buffer)
        c->receive_limit = first_receive_limit_of(settings);
    if (c->entry.state == TCP_STATE_CLOSED)
        return;

    if (c->entry.state != TCP_STATE_SYN_SENT)
        path_update_mss(stack, c);
    else if (!c->syn_sent)
        connection_choose_offer(c);
    if (settings->dscp != old.dscp)
        c->route_hint = 0; /* a rule may route by it */
    if (settings->algorithm != old.algorithm)
        congestion_switch(&c->congestion, settings->algorithm);
    if (settings->user_timeout_ms != old.user_timeout_ms)
        connection_renew_patience(stack, c);
    if (settings->keepalive != old.keepalive || settings->keepalive_idle != old.keepalive_idle)
        connection_renew_keepalive(stack, c);
    if (settings->receive_buffer != old.receive_buffer)
        receive_room_grew(stack, c);
    send_review_room(stack, c);
    if (c->unsent)
        connection_wants_output(stack, c);
}
