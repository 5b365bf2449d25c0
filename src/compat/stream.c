/* SPDX-License-Identifier: MIT */
/* Reading and writing. */
#include "context.h"

#include <limits.h>

/* In mTCP no stream blocks, so its programs leave sockets in blocking mode in their epoll sets. */
static bool blocks(const struct socket *socket)
{
    return !socket->nonblocking && !socket->epoll;
}

/* 0 if the socket is open or reset, or else a negative errno. */
static inline int check_connected(struct mtcp_context *context, struct socket *socket)
{
    if (likely(socket->state == SOCKET_OPEN))
        return 0;
    if (socket->state == SOCKET_CONNECTING)
        socket_check_handshake(context, socket);
    if (socket->state == SOCKET_OPEN || socket->state == SOCKET_RESET)
        return 0;
    return is_stream(socket) ? -ENOTCONN : -ENOTSOCK;
}

/* The end of the stream may have come with the bytes, and is an edge of its own in mTCP. */
static void announce_end(struct mtcp_context *context, struct socket *socket)
{
    char byte;
    ssize_t more = pillion_preview(context->worker, socket->handle, &byte, 1);
    if (more <= 0 && more != -EAGAIN)
        socket_rewatch(context, socket);
}

/* This and try_write never block, and give a negative errno. */
static inline ssize_t try_read(struct mtcp_context *context, struct socket *socket, char *data,
                               size_t size, bool peek)
{
    int error = check_connected(context, socket);
    if (unlikely(error || size == 0))
        return error ? error : -EAGAIN;
    ssize_t result = peek ? pillion_preview(context->worker, socket->handle, data, size)
                          : pillion_receive(context->worker, socket->handle, data, size);
    if (likely(result > 0 && !peek)) {
        socket->quiet_sweeps = 0;
        if (unlikely(socket->mask & MTCP_EPOLLET))
            announce_end(context, socket);
    } else if (result < 0 && result != -EAGAIN) {
        connection_note_error(context, socket, (int)-result);
        return socket->state == SOCKET_RESET ? 0 : -ENOTCONN;
    }
    return result;
}

/* Programs assert that a short write succeeds. One that goes on writing must learn the truth. */
static ssize_t swallow(struct mtcp_context *context, struct socket *socket, size_t size)
{
    size_t room = room_after_reset(context, socket);
    if (size >= room)
        socket_rewatch(context, socket);
    size = size < room ? size : room;
    socket->swallowed += size;
    return size > 0 ? (ssize_t)size : -ENOTCONN;
}

static inline ssize_t try_write(struct mtcp_context *context, struct socket *socket,
                                const char *data, size_t size)
{
    int error = check_connected(context, socket);
    if (unlikely(error))
        return error;
    ssize_t result = pillion_send(context->worker, socket->handle, data, size);
    if (likely(result > 0)) {
        socket->quiet_sweeps = 0;
    } else if (result != -EAGAIN) {
        connection_note_error(context, socket, (int)-result);
        return socket->state == SOCKET_RESET ? swallow(context, socket, size) : -ENOTCONN;
    }
    return result;
}

static ssize_t outcome(ssize_t result)
{
    return likely(result >= 0) ? result : fail((int)-result);
}

static inline ssize_t stream_read(struct mtcp_context *context, struct socket *socket, char *data,
                                  size_t size, bool peek)
{
    ssize_t result = try_read(context, socket, data, size, peek);
    if (likely(result != -EAGAIN) || size == 0)
        return outcome(result);
    if (!blocks(socket) && socket_balk(context, socket))
        result = try_read(context, socket, data, size, peek);
    while (blocks(socket) && result == -EAGAIN) {
        if (socket_await(context, socket, PILLION_READABLE) < 0)
            return -1;
        result = try_read(context, socket, data, size, peek);
    }
    return outcome(result);
}

static ssize_t write_all(struct mtcp_context *context, struct socket *socket, const char *data,
                         size_t size)
{
    size_t written = 0;
    while (written < size) {
        ssize_t result = try_write(context, socket, data + written, size - written);
        if (result == -EAGAIN)
            result = socket_await(context, socket, PILLION_WRITABLE) < 0 ? -errno : 0;
        if (result < 0)
            return written > 0 ? (ssize_t)written : outcome(result);
        written += result;
    }
    return (ssize_t)written;
}

static ssize_t write_nothing(struct mtcp_context *context, struct socket *socket)
{
    int error = check_connected(context, socket);
    return outcome(!error && socket->nonblocking ? -EAGAIN : error);
}

static inline ssize_t stream_write(struct mtcp_context *context, struct socket *socket,
                                   const char *data, size_t size)
{
    if (unlikely(size == 0))
        return write_nothing(context, socket);
    if (blocks(socket))
        return write_all(context, socket, data, size);
    ssize_t result = try_write(context, socket, data, size);
    if (unlikely(result == -EAGAIN) && socket_balk(context, socket))
        result = try_write(context, socket, data, size);
    return outcome(result);
}

static inline ssize_t receive(struct mtcp_context *context, int id, char *data, size_t size,
                              bool peek)
{
    struct socket *socket = socket_find(context, id);
    if (unlikely(!socket))
        return -1;
    if (unlikely(socket->state == SOCKET_PIPE))
        return pipe_read(context, socket, data, size, peek);
    return stream_read(context, socket, data, size, peek);
}

PUBLIC ssize_t mtcp_read(mctx_t mctx, int sockid, char *buf, size_t len)
{
    return receive(mctx, sockid, buf, len, false);
}

PUBLIC ssize_t mtcp_recv(mctx_t mctx, int sockid, char *buf, size_t len, int flags)
{
    return flags & ~MSG_PEEK ? fail(EINVAL) : receive(mctx, sockid, buf, len, flags & MSG_PEEK);
}

PUBLIC ssize_t mtcp_write(mctx_t mctx, int sockid, const char *buf, size_t len)
{
    struct socket *socket = socket_find(mctx, sockid);
    if (unlikely(!socket))
        return -1;
    if (unlikely(socket->state == SOCKET_PIPE))
        return pipe_write(mctx, socket, buf, len);
    return stream_write(mctx, socket, buf, len);
}

typedef ssize_t part_mover(struct mtcp_context *context, struct socket *socket, char *data,
                           size_t size, bool is_first);

/* Moves parts until one falls short. With no bytes to move, it is the call for none. */
static int move_parts(struct mtcp_context *context, int id, const struct iovec *parts, int count,
                      part_mover *move)
{
    struct socket *socket = socket_find(context, id);
    if (!socket)
        return -1;
    int total = 0;
    for (int i = 0; i < count; i++) {
        size_t room = INT_MAX - total;
        size_t size = parts[i].iov_len < room ? parts[i].iov_len : room;
        ssize_t moved = size > 0 ? move(context, socket, parts[i].iov_base, size, total == 0) : 0;
        if (moved != (ssize_t)size)
            return moved < 0 && total > 0 ? total : total + (int)moved;
        total += (int)moved;
    }
    return total > 0 ? total : (int)move(context, socket, NULL, 0, true);
}

static ssize_t read_part(struct mtcp_context *context, struct socket *socket, char *data,
                         size_t size, bool is_first)
{
    return is_first ? stream_read(context, socket, data, size, false)
                    : try_read(context, socket, data, size, false);
}

static ssize_t write_part(struct mtcp_context *context, struct socket *socket, char *data,
                          size_t size, bool is_first)
{
    ssize_t result = stream_write(context, socket, data, size);
    return is_first && result < 0 && errno == EAGAIN && !socket->nonblocking ? 0 : result;
}

PUBLIC int mtcp_readv(mctx_t mctx, int sockid, const struct iovec *iov, int numIOV)
{
    return move_parts(mctx, sockid, iov, numIOV, read_part);
}

PUBLIC int mtcp_writev(mctx_t mctx, int sockid, const struct iovec *iov, int numIOV)
{
    return move_parts(mctx, sockid, iov, numIOV, write_part);
}
