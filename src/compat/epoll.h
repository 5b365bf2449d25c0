/* SPDX-License-Identifier: MIT */
/* An epoll instance is one of Pillion's event sets, and a list of the sockets that it cannot hold.
 */
#pragma once

#include "context.h"

enum {
    EPOLL_BATCH = 1024
};

struct epoll {
    int set;
    /* A ring of its own sockets, which have no handle: pipes, and connections that have failed. */
    int first_own;
    unsigned own_count;
    /* The batch from `next` to `count` did not fit the program's array. Its data are ids. */
    int next;
    int count;
    struct pillion_event batch[EPOLL_BATCH];
};

/* Marks an entry of the batch whose other bits are mTCP's events, and not Pillion's. */
#define TRANSLATED (1U << 31)

/* A registered socket has become one of its epoll's own. */
void epoll_adopt(struct mtcp_context *context, struct socket *socket);
void epoll_remove(struct mtcp_context *context, struct socket *socket);
void epoll_destroy(struct mtcp_context *context, struct epoll *epoll);
/* Tells Pillion of the registrations that have changed. Those that were undone cost nothing. */
void epoll_update_watches(struct mtcp_context *context);
/* NULL with errno set, unless the id is an epoll instance's. */
static inline struct epoll *epoll_find(const struct mtcp_context *context, int id)
{
    const struct socket *socket = socket_find(context, id);
    if (likely(socket && socket->state == SOCKET_EPOLL))
        return socket->instance;
    if (socket)
        errno = EINVAL;
    return NULL;
}
