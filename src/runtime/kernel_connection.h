/* SPDX-License-Identifier: MIT */
/*
 * Connections that Linux's own TCP carries: those that do not cross the device, and all of them
 * with PILLION_IO_KERNEL. Most functions stand in for their namesakes in pillion.h.
 */
#pragma once

#include "runtime/worker.h"

#include <sys/epoll.h>

/* The other keys in a worker's epoll set are listeners' handles, and pointers to connections. */
#define KERNEL_EVENT_NOTICES UINT32_MAX
#define KERNEL_EVENT_KICK MAX_LISTENERS /* only with PILLION_IO_KERNEL */

/* Bytes between the application and the socket. There is a buffer only while it is needed. */
struct staged_bytes {
    uint8_t *data;
    uint32_t start;
    uint32_t end;
};

struct kernel_connection {
    struct pillion_worker *worker;
    struct link link; /* once it is closed and has more to deliver */
    int handle;       /* -1 once it is closed */
    int socket;       /* -1 once it is finished */
    int error;        /* Linux reports it once; we keep reporting it */
    /* Of EPOLLIN and EPOLLOUT: those that held when Linux last said, and may have ended since. */
    uint32_t ready;
    uint32_t in_doubt;
    struct staged_bytes received; /* read for a peek, and not yet consumed */
    struct staged_bytes unsent;   /* accepted from the application, and not yet by Linux */
    uint32_t reserved;            /* bytes lent after the unsent ones */
    bool connecting;
    bool write_closed;
    bool fin_due;
    bool reads_stop_short; /* at the stream's end or an urgent mark, so they prove nothing */
    int scope;
    struct endpoint remote;
    struct tcp_settings settings;
};

/* kernel_connection.c */
void kernel_connections_init(struct pillion_worker *worker, size_t max_connections);
/* For pillion_stop: whether closed ones wait for their peers, and the end of that. */
bool kernel_connections_are_delivering(const struct pillion_worker *worker);
void kernel_connections_give_up(struct pillion_worker *worker);
/* Those that other threads finished while the worker slept in epoll. */
void kernel_connections_free_finished(struct pillion_worker *worker);
/* Takes an event of a listener, a connection or the kick from the worker's epoll set. */
void kernel_socket_notice(struct pillion_worker *worker, const struct epoll_event *event);

/* These return a new handle. -ECONNABORTED means that this client has gone, and more may wait. */
int kernel_connection_accept(struct pillion_worker *worker, int listening_socket,
                             const struct tcp_settings *settings);
int kernel_connection_connect(struct pillion_worker *worker, const struct flow *flow, int scope);
void kernel_connection_close(struct kernel_connection *c);

/* The options that tell of the connection as it is now; -ENOPROTOOPT for the rest. */
int kernel_connection_state(struct kernel_connection *c, enum pillion_option option);
struct tcp_settings kernel_connection_settings(const struct kernel_connection *c);
int kernel_connection_configure(struct kernel_connection *c, const struct tcp_settings *settings);
struct flow kernel_connection_flow(const struct kernel_connection *c);

/* kernel_stream.c */
enum {
    KERNEL_BUFFER_SIZE = 32 * 1024,
    KERNEL_GATHER_SIZE = 4096,
};

void kernel_connections_send_gathered(struct pillion_worker *worker);
/* Takes in what epoll has said of the socket, or asks poll() for the same. */
void kernel_connection_learn(struct kernel_connection *c, uint32_t events);
void kernel_connection_refresh(struct kernel_connection *c);
void kernel_connection_drop_buffers(struct kernel_connection *c);
int kernel_connection_unread(const struct kernel_connection *c);
/* Linux's count includes the FIN. */
int kernel_connection_unacknowledged(const struct kernel_connection *c);

uint32_t kernel_connection_events(struct kernel_connection *c);
ssize_t kernel_connection_receive(struct kernel_connection *c, void *data, size_t size);
ssize_t kernel_connection_preview(struct kernel_connection *c, void *data, size_t size);
ssize_t kernel_connection_peek(struct kernel_connection *c, const void **data);
int kernel_connection_consume(struct kernel_connection *c, size_t size);
ssize_t kernel_connection_send(struct kernel_connection *c, const void *data, size_t size);
ssize_t kernel_connection_reserve(struct kernel_connection *c, void **data, size_t size);
int kernel_connection_commit(struct kernel_connection *c, size_t size);
int kernel_connection_shutdown(struct kernel_connection *c);

static inline uint32_t staged_size(const struct staged_bytes *bytes)
{
    return bytes->end - bytes->start;
}
