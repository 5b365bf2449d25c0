/* SPDX-License-Identifier: MIT */
/* Sockets of Linux's own TCP, and the core's settings on them. Errors are negative errno values. */
#pragma once

#include "tcp/settings.h"
#include "wire/address.h"

/*
 * Sets what differs between the two, and returns the first error. Linux has no socket option for
 * ECN, timestamps, pacing or the restart after idleness, and linger waits for socket_before_close.
 */
int socket_configure(int socket, bool is_v4, const struct tcp_settings *old,
                     const struct tcp_settings *new);

/* The MSS cap, which Linux heeds only before the handshake. */
int socket_cap_segments(int socket, int max_segment);

/* An integer at the level SOL_SOCKET. */
int socket_read_option(int socket, int name);

/* Accepted sockets then start with the core's default settings. */
int socket_prepare_listener(int socket);
/* Lets a bound socket listen beside others on its port. Linux spreads the clients over them. */
int socket_share_clients(int socket);

/* Returns a non-blocking socket whose handshake has begun. The local end may be left open. */
int socket_connect(const struct flow *flow, int scope, const struct tcp_settings *settings);

void socket_before_close(int socket, const struct tcp_settings *settings);
/* Closes it with a reset. */
void socket_reset(int socket);
