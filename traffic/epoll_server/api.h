/* SPDX-License-Identifier: MIT */
/* What the server needs of a TCP API. One of the two files beside this one is linked in. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    EVENTS_AT_ONCE = 256,
    BACKLOG = 4096,
    /* A signal that comes between two waits is noticed after this. */
    WAIT_MS = 100,
};

/* Returns the listener, which is watched for clients. `xdp_mode` may be NULL. */
int api_open(const char *device, const char *xdp_mode, uint16_t port);
void api_stop(void);

/* Returns how many sockets are readable, at most EVENTS_AT_ONCE, or 0 after a signal or WAIT_MS. */
int api_wait(void);
int api_ready_socket(int index);

/* The new socket is watched, by level. These three return a negative errno value on failure. */
int api_accept(int listener);
ssize_t api_receive(int socket, char *bytes, size_t size);
ssize_t api_send(int socket, const char *bytes, size_t size);
void api_close(int socket);
