/* SPDX-License-Identifier: MIT */
/* Making a stream, and the calls of a server. */
#include "context.h"

#include <string.h>

enum {
    /* What mTCP's programs ask for by default, whatever max_concurrency is. */
    USUAL_BACKLOG = 4096
};

PUBLIC int mtcp_socket(mctx_t mctx, int domain, int type, int protocol)
{
    (void)protocol;
    if (!context_is_usable(mctx))
        return -1;
    if (domain != AF_INET || type != SOCK_STREAM)
        return fail(domain != AF_INET ? EAFNOSUPPORT : EINVAL);
    struct socket *socket = socket_take(mctx, SOCKET_FRESH);
    return socket ? id_of(mctx, socket) : -1;
}

PUBLIC int mtcp_bind(mctx_t mctx, int sockid, const struct sockaddr *addr, socklen_t addrlen)
{
    struct socket *socket = network_socket_find(mctx, sockid);
    if (!socket)
        return -1;
    if (socket->state != SOCKET_FRESH || socket->is_bound || !addr ||
        addrlen < sizeof(struct sockaddr_in) || addr->sa_family != AF_INET)
        return fail(EINVAL);
    const struct sockaddr_in *address = (const struct sockaddr_in *)addr;
    socket->bound.address = address->sin_addr.s_addr;
    socket->bound.port = address->sin_port;
    socket->is_bound = true;
    return 0;
}

static bool listens_on(const struct mtcp_context *context, in_port_t port)
{
    for (int id = 0; id < context->used; id++)
        if (context->sockets[id].state == SOCKET_LISTENER &&
            context->sockets[id].bound.port == port)
            return true;
    return false;
}

PUBLIC int mtcp_listen(mctx_t mctx, int sockid, int backlog)
{
    struct socket *socket = network_socket_find(mctx, sockid);
    if (!socket)
        return -1;
    if (backlog < 1 || (backlog > mctx->capacity && backlog > USUAL_BACKLOG) ||
        (is_stream(socket) && socket->state != SOCKET_FRESH))
        return fail(EINVAL);
    if (listens_on(mctx, socket->bound.port))
        return fail(EADDRINUSE);

    int saved_errno = errno;
    struct sockaddr_in address = ipv4_address(socket->bound.address, socket->bound.port);
    int handle =
        pillion_listen_on(mctx->worker, (struct sockaddr *)&address, sizeof(address), backlog);
    if (handle < 0)
        return fail(-handle);
    context_configure(mctx, handle);
    struct sockaddr_storage chosen = {0};
    pillion_addresses(mctx->worker, handle, &chosen, NULL);
    memcpy(&address, &chosen, sizeof(address));

    socket->state = SOCKET_LISTENER;
    socket->handle = handle;
    socket->bound.port = address.sin_port;
    socket_review_watch(mctx, socket);
    reporter_count_listener(mctx->core, 1);
    errno = saved_errno;
    return 0;
}

/* A handle, or a negative errno. */
static int next_client(struct mtcp_context *context, struct socket *listener)
{
    int handle = pillion_accept(context->worker, listener->handle);
    if (handle == -EAGAIN && listener->nonblocking && socket_balk(context, listener))
        handle = pillion_accept(context->worker, listener->handle);
    while (handle == -EAGAIN && !listener->nonblocking) {
        if (socket_await(context, listener, PILLION_READABLE) < 0)
            return -errno;
        handle = pillion_accept(context->worker, listener->handle);
    }
    return handle;
}

PUBLIC int mtcp_accept(mctx_t mctx, int sockid, struct sockaddr *addr, socklen_t *addrlen)
{
    int saved_errno = errno;
    struct socket *listener = socket_find(mctx, sockid);
    if (unlikely(!listener))
        return errno == EBADF && sockid >= 0 && sockid < mctx->capacity ? fail(EINVAL) : -1;
    if (unlikely(listener->state != SOCKET_LISTENER))
        return fail(EINVAL);
    int handle = next_client(mctx, listener);
    if (handle < 0)
        return fail(-handle);
    struct socket *socket = socket_take(mctx, SOCKET_OPEN);
    if (unlikely(!socket)) {
        /* As in mTCP. Left waiting, the client would also keep the listener readable. */
        handle_abort(mctx, handle);
        return fail(ENFILE);
    }
    socket->handle = handle;
    mctx->connection_count++;
    if (addr && addrlen) {
        struct sockaddr_storage peer = {0};
        pillion_addresses(mctx->worker, handle, NULL, &peer);
        *addrlen = sizeof(struct sockaddr_in);
        memcpy(addr, &peer, *addrlen);
    }
    errno = saved_errno;
    return id_of(mctx, socket);
}
