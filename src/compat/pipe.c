/* SPDX-License-Identifier: MIT */
/* Pipes: two ids on one buffer. Any thread may read or write one, so each has a lock. */
#include "context.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PIPE_SIZE = 10240
};

struct pipe_end {
    const struct socket *socket; /* NULL once closed */
    bool has_input;              /* some of the bytes are from the other end */
    bool is_closing;
    uint32_t edges;
    unsigned sleepers;
};

struct pipe {
    pthread_mutex_t lock;
    struct pipe_end ends[2];
    size_t start;
    size_t length;
    char bytes[PIPE_SIZE];
};

/* One futex for all blocked calls, since a signal handler must be able to end them. */
static atomic_uint changes;

void pipes_wake_all(void)
{
    atomic_fetch_add(&changes, 1);
    syscall(SYS_futex, &changes, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static struct pipe_end *own_end(const struct socket *socket)
{
    return &socket->pipe->ends[socket->pipe->ends[1].socket == socket];
}

static struct pipe_end *other_end(const struct socket *socket)
{
    return &socket->pipe->ends[socket->pipe->ends[1].socket != socket];
}

/* Entered and left with the lock. Returns 0, or the errno that the call fails with. */
static int await_change(const struct socket *socket)
{
    struct pipe *pipe = socket->pipe;
    struct pipe_end *own = own_end(socket);
    unsigned seen = atomic_load(&changes);
    if (socket->nonblocking || atomic_load(&exit_is_forced))
        return socket->nonblocking ? EAGAIN : EINTR;
    int saved_errno = errno;
    own->sleepers++;
    pthread_mutex_unlock(&pipe->lock);
    syscall(SYS_futex, &changes, FUTEX_WAIT_PRIVATE, seen, NULL);
    pthread_mutex_lock(&pipe->lock);
    own->sleepers--;
    errno = saved_errno;
    return own->is_closing ? EBADF : 0;
}

static void announce(struct mtcp_context *context, const struct socket *from, uint32_t events)
{
    other_end(from)->edges |= events;
    if (own_end(from)->sleepers + other_end(from)->sleepers > 0)
        pipes_wake_all();
    if (atomic_exchange(&context->awaits_pipes, false))
        pillion_wake(context->worker);
}

static void discard(struct mtcp_context *context, const struct socket *end, size_t size)
{
    struct pipe *pipe = end->pipe;
    pipe->start += size;
    pipe->length -= size;
    if (pipe->length == 0) {
        pipe->start = 0;
        pipe->ends[0].has_input = pipe->ends[1].has_input = false;
        own_end(end)->edges |= other_end(end)->socket ? 0 : MTCP_EPOLLIN;
    }
    announce(context, end, MTCP_EPOLLOUT);
}

ssize_t pipe_read(struct mtcp_context *context, struct socket *end, char *data, size_t size,
                  bool peek)
{
    struct pipe *pipe = end->pipe;
    int error = size == 0 ? EAGAIN : 0;
    pthread_mutex_lock(&pipe->lock);
    while (!error && pipe->length == 0 && other_end(end)->socket)
        error = await_change(end);
    size = size < pipe->length ? size : pipe->length;
    if (!error && size > 0) {
        memcpy(data, pipe->bytes + pipe->start, size);
        if (!peek)
            discard(context, end, size);
    }
    pthread_mutex_unlock(&pipe->lock);
    return error ? fail(error) : (ssize_t)size;
}

static size_t append(struct pipe *pipe, const char *data, size_t size)
{
    size_t room = PIPE_SIZE - pipe->length;
    size = size < room ? size : room;
    if (pipe->start + pipe->length + size > PIPE_SIZE) {
        memmove(pipe->bytes, pipe->bytes + pipe->start, pipe->length);
        pipe->start = 0;
    }
    memcpy(pipe->bytes + pipe->start + pipe->length, data, size);
    pipe->length += size;
    return size;
}

ssize_t pipe_write(struct mtcp_context *context, struct socket *end, const char *data, size_t size)
{
    struct pipe *pipe = end->pipe;
    size_t written = 0;
    int error = size == 0 && end->nonblocking ? EAGAIN : 0;
    pthread_mutex_lock(&pipe->lock);
    while (!error && written < size) {
        if (!other_end(end)->socket) {
            error = EPIPE;
        } else if (pipe->length == PIPE_SIZE) {
            error = await_change(end);
        } else {
            written += append(pipe, data + written, size - written);
            other_end(end)->has_input = true;
            announce(context, end, MTCP_EPOLLIN);
        }
    }
    pthread_mutex_unlock(&pipe->lock);
    return error && written == 0 ? fail(error) : (ssize_t)written;
}

uint32_t pipe_take_events(struct socket *end)
{
    struct pipe *pipe = end->pipe;
    pthread_mutex_lock(&pipe->lock);
    struct pipe_end *own = own_end(end);
    bool is_alone = !other_end(end)->socket;
    uint32_t events = (own->has_input || is_alone ? MTCP_EPOLLIN : 0) |
                      (pipe->length < PIPE_SIZE || is_alone ? MTCP_EPOLLOUT : 0);
    if (end->mask & MTCP_EPOLLET)
        events &= own->edges;
    own->edges = 0;
    pthread_mutex_unlock(&pipe->lock);
    return events & end->mask;
}

void pipe_renew_events(struct socket *end)
{
    pthread_mutex_lock(&end->pipe->lock);
    own_end(end)->edges = MTCP_EPOLLIN | MTCP_EPOLLOUT;
    pthread_mutex_unlock(&end->pipe->lock);
}

void pipe_close(struct mtcp_context *context, struct socket *end)
{
    struct pipe *pipe = end->pipe;
    pthread_mutex_lock(&pipe->lock);
    /* Threads that are blocked on this end must leave before its id and its memory go. */
    own_end(end)->is_closing = true;
    while (own_end(end)->sleepers > 0) {
        pipes_wake_all();
        pthread_mutex_unlock(&pipe->lock);
        usleep(100);
        pthread_mutex_lock(&pipe->lock);
    }
    announce(context, end, MTCP_EPOLLIN | MTCP_EPOLLOUT);
    bool was_last = !other_end(end)->socket;
    own_end(end)->socket = NULL;
    pthread_mutex_unlock(&pipe->lock);
    if (was_last) {
        pthread_mutex_destroy(&pipe->lock);
        free(pipe);
    }
}

PUBLIC int mtcp_pipe(mctx_t mctx, int pipeid[2])
{
    if (!context_is_usable(mctx))
        return -1;
    if (!pipeid)
        return fail(EFAULT);
    struct pipe *pipe = calloc(1, sizeof(*pipe));
    struct socket *first = pipe ? socket_take(mctx, SOCKET_PIPE) : NULL;
    struct socket *second = first ? socket_take(mctx, SOCKET_PIPE) : NULL;
    if (!second) {
        int error = pipe ? ENFILE : ENOMEM;
        if (first)
            socket_give_back(mctx, first);
        free(pipe);
        return fail(error);
    }
    pthread_mutex_init(&pipe->lock, NULL);
    pipe->ends[0].socket = first;
    pipe->ends[1].socket = second;
    first->pipe = second->pipe = pipe;
    pipeid[0] = id_of(mctx, first);
    pipeid[1] = id_of(mctx, second);
    return 0;
}
