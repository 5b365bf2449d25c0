/* SPDX-License-Identifier: MIT */
/* What a program can ask of a socket, and set on it. */
#include "context.h"

#include <string.h>
#include <sys/ioctl.h>

static int give_address(const void *address, struct sockaddr *to, socklen_t *length)
{
    if (!to || !length)
        return fail(EFAULT);
    if (*length == 0)
        return fail(EINVAL);
    *length = sizeof(struct sockaddr_in);
    memcpy(to, address, *length);
    return 0;
}

PUBLIC int mtcp_getsockname(mctx_t mctx, int sockid, struct sockaddr *addr, socklen_t *addrlen)
{
    struct socket *socket = network_socket_find(mctx, sockid);
    if (!socket)
        return -1;
    if (is_connection(socket)) {
        struct sockaddr_storage local = {0};
        pillion_addresses(mctx->worker, socket->handle, &local, NULL);
        return give_address(&local, addr, addrlen);
    }
    struct sockaddr_in bound = socket->state == SOCKET_FAILED
                                   ? ipv4_address(INADDR_ANY, INPORT_ANY)
                                   : ipv4_address(socket->bound.address, socket->bound.port);
    return give_address(&bound, addr, addrlen);
}

/* Catches up with a handshake's end or an error that no wait has reported yet. */
static void refresh(struct mtcp_context *context, struct socket *socket)
{
    if (socket->state == SOCKET_CONNECTING)
        socket_check_handshake(context, socket);
    if (socket->state != SOCKET_OPEN)
        return;
    int error = pillion_get_option(context->worker, socket->handle, PILLION_OPTION_ERROR);
    if (error > 0)
        connection_note_error(context, socket, error);
}

PUBLIC int mtcp_getpeername(mctx_t mctx, int sockid, struct sockaddr *addr, socklen_t *addrlen)
{
    struct socket *socket = network_socket_find(mctx, sockid);
    if (!socket)
        return -1;
    refresh(mctx, socket);
    if (socket->state != SOCKET_OPEN)
        return fail(ENOTCONN);
    struct sockaddr_storage remote = {0};
    pillion_addresses(mctx->worker, socket->handle, NULL, &remote);
    return give_address(&remote, addr, addrlen);
}

PUBLIC int mtcp_getsockopt(mctx_t mctx, int sockid, int level, int optname, void *optval,
                           socklen_t *optlen)
{
    struct socket *socket = network_socket_find(mctx, sockid);
    if (!socket)
        return -1;
    if (level != SOL_SOCKET || optname != SO_ERROR || !is_stream(socket))
        return fail(ENOSYS);
    if (socket->state == SOCKET_FRESH)
        return fail(EBADF);
    if (!optval)
        return fail(EFAULT);
    refresh(mctx, socket);

    bool in_progress = socket->state == SOCKET_CONNECTING && errno == EINPROGRESS;
    int error = in_progress ? EINPROGRESS : socket->error;
    /* mTCP's own values stay. This one is from connect(2), where it is read once. */
    if (error == ECONNREFUSED)
        socket->error = 0;
    memcpy(optval, &error, sizeof(error));
    if (optlen)
        *optlen = sizeof(error);
    return in_progress ? -1 : 0;
}

PUBLIC int mtcp_setsockopt(mctx_t mctx, int sockid, int level, int optname, const void *optval,
                           socklen_t optlen)
{
    (void)level;
    (void)optname;
    (void)optval;
    (void)optlen;
    return network_socket_find(mctx, sockid) ? 0 : -1;
}

PUBLIC int mtcp_setsock_nonblock(mctx_t mctx, int sockid)
{
    struct socket *socket = socket_find(mctx, sockid);
    if (unlikely(!socket))
        return -1;
    socket->nonblocking = true;
    return 0;
}

PUBLIC int mtcp_socket_ioctl(mctx_t mctx, int sockid, int request, void *argp)
{
    struct socket *socket = network_socket_find(mctx, sockid);
    int *value = argp;
    if (!socket)
        return errno == ENOTSOCK ? fail(EBADF) : -1;
    if (!value)
        return fail(EFAULT);
    if (request == FIONBIO) {
        socket->nonblocking |= *value != 0;
        return 0;
    }
    if (request != FIONREAD)
        return fail(EINVAL);
    if (socket->state == SOCKET_FRESH || socket->state == SOCKET_LISTENER)
        return fail(EBADF);
    int unread = socket->state == SOCKET_FAILED
                     ? 0
                     : pillion_get_option(mctx->worker, socket->handle, PILLION_OPTION_UNREAD);
    *value = unread > 0 ? unread : 0;
    return 0;
}
