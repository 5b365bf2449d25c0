/* SPDX-License-Identifier: MIT */
/*
 * Loads catcher.bpf.c, which keeps Linux from resetting our connections when their segments reach
 * its TCP. Only opening takes privileges. Errors are negative errno values.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct catcher;

/* `ring` is the relay's. It works in the network namespace of `any_socket`. */
int catcher_open(int ring, int any_socket, struct catcher **catcher);
void catcher_close(struct catcher *catcher);

/* Before the socket listens. */
int catcher_watch_listener(const struct catcher *catcher, int socket);
/* For a port that we hold on all addresses, and on which nothing listens. */
int catcher_watch_port(struct catcher *catcher, uint16_t port);
void catcher_leave_port(struct catcher *catcher, uint16_t port);
