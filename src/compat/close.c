/* SPDX-License-Identifier: MIT */
/* How a socket ends: by the program's close or abort, or by a failure. */
#include "epoll.h"

void handle_abort(const struct mtcp_context *context, int handle)
{
    pillion_set_option(context->worker, handle, PILLION_OPTION_LINGER, 0);
    pillion_close(context->worker, handle);
}

static void connection_fail(struct mtcp_context *context, struct socket *socket, int error)
{
    handle_abort(context, socket->handle);
    context->connection_count--;
    socket->was_open = socket->state != SOCKET_CONNECTING;
    socket->state = SOCKET_FAILED;
    socket->handle = NO_HANDLE;
    socket->error = (uint8_t)error;
    if (socket->epoll)
        epoll_adopt(context, socket);
}

void connection_note_error(struct mtcp_context *context, struct socket *socket, int error)
{
    if (error != ECONNRESET && error != EPIPE) {
        int saved_errno = errno;
        connection_fail(context, socket, error);
        errno = saved_errno;
    } else if (socket->state != SOCKET_RESET) {
        socket->state = SOCKET_RESET;
        socket->error = ECONNRESET;
        socket->swallowed = 0;
        socket_review_watch(context, socket);
    }
}

void connection_note_events(struct mtcp_context *context, struct socket *socket, uint32_t events)
{
    if (!(events & PILLION_ERROR)) {
        if (socket->state == SOCKET_CONNECTING)
            socket->state = SOCKET_OPEN;
    } else if (socket->state != SOCKET_RESET) {
        int error = pillion_get_option(context->worker, socket->handle, PILLION_OPTION_ERROR);
        connection_note_error(context, socket, error > 0 ? error : ECONNRESET);
    }
}

/* Unread bytes make a close a reset, which would lose what mTCP promises to deliver. */
static void spare_queued_bytes(const struct mtcp_context *context, int handle)
{
    int unread = pillion_get_option(context->worker, handle, PILLION_OPTION_UNREAD);
    if (unlikely(unread > 0) &&
        pillion_get_option(context->worker, handle, PILLION_OPTION_UNACKNOWLEDGED) > 0)
        pillion_consume(context->worker, handle, unread);
}

void socket_close(struct mtcp_context *context, struct socket *socket)
{
    if (socket->epoll)
        epoll_remove(context, socket);
    if (likely(is_connection(socket))) {
        spare_queued_bytes(context, socket->handle);
        pillion_close(context->worker, socket->handle);
        context->connection_count--;
    } else if (socket->state == SOCKET_LISTENER) {
        pillion_close(context->worker, socket->handle);
        reporter_count_listener(context->core, -1);
    } else if (socket->state == SOCKET_EPOLL) {
        epoll_destroy(context, socket->instance);
    } else if (socket->state == SOCKET_PIPE) {
        pipe_close(context, socket);
    }
    socket_give_back(context, socket);
}

PUBLIC int mtcp_close(mctx_t mctx, int sockid)
{
    struct socket *socket = socket_find(mctx, sockid);
    if (unlikely(!socket))
        return -1;
    if (unlikely(socket->state == SOCKET_CONNECTING))
        socket_check_handshake(mctx, socket);
    int saved_errno = errno;
    enum socket_state state = socket->state;
    socket_close(mctx, socket);
    errno = state == SOCKET_FRESH ? ENOTCONN : saved_errno;
    return state == SOCKET_FRESH || state == SOCKET_CONNECTING ? -1 : 0;
}

PUBLIC int mtcp_abort(mctx_t mctx, int sockid)
{
    struct socket *socket = socket_find(mctx, sockid);
    if (!socket)
        return -1;
    int saved_errno = errno;
    int error = socket->state == SOCKET_FRESH || !is_stream(socket) ? ENOTCONN : 0;
    if (is_connection(socket))
        pillion_set_option(mctx->worker, socket->handle, PILLION_OPTION_LINGER, 0);
    socket_close(mctx, socket);
    errno = error ? error : saved_errno;
    return error ? -1 : 0;
}
