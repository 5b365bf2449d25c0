/* SPDX-License-Identifier: MIT */
/* Outgoing connections. */
#include "context.h"

#include "notice.h"

#include <arpa/inet.h>

/* INADDR_ANY if there is no route. */
static in_addr_t default_source(in_addr_t destination)
{
    struct prefix own = {0};
    if (!tables_have_route(&library.tables, destination))
        return source_for(destination);
    interface_addresses(library.settings.ports[0], &own, 1);
    return own.address;
}

/* mTCP makes addresses up, but here Linux must answer ARP for them. */
static uint32_t count_local_addresses(uint32_t first, uint32_t wanted)
{
    uint32_t count = 0;
    while (count < wanted && address_is_local(htonl(first + count)))
        count++;
    if (count < wanted) {
        char text[INET_ADDRSTRLEN];
        inet_ntop(AF_INET, &(in_addr_t){htonl(first + count)}, text, sizeof(text));
        notice("mtcp_init_rss uses %u of %u addresses, since %s is not this host's: add it with "
               "`ip address add`",
               count, wanted, text);
    }
    return count;
}

/* Pillion chooses ports as it connects, so only the addresses need to be kept. */
PUBLIC int mtcp_init_rss(mctx_t mctx, in_addr_t saddr_base, int num_addr, in_addr_t daddr,
                         in_addr_t dport)
{
    if (!context_is_usable(mctx))
        return fail(EACCES);
    int saved_errno = errno;
    in_addr_t first = saddr_base == INADDR_ANY ? default_source(daddr) : saddr_base;
    if (first == INADDR_ANY || num_addr < 1)
        return fail(EINVAL);
    uint32_t count = count_local_addresses(ntohl(first), num_addr);
    if (count == 0)
        return fail(EINVAL);
    mctx->sources = (struct sources){
        .destination = ipv4_address(daddr, (in_port_t)dport),
        .first = ntohl(first),
        .count = saddr_base == INADDR_ANY && count == 1 ? 0 : count,
    };
    errno = saved_errno;
    return 0;
}

static in_addr_t next_source(struct sources *sources, const struct sockaddr_in *remote)
{
    if (sources->count == 0 || remote->sin_port != sources->destination.sin_port ||
        remote->sin_addr.s_addr != sources->destination.sin_addr.s_addr)
        return INADDR_ANY;
    return htonl(sources->first + sources->turn++ % sources->count);
}

/* A handle, or a negative errno of mTCP's choice. */
static int start_handshake(struct mtcp_context *context, const struct socket *socket,
                           const struct sockaddr_in *given)
{
    struct sockaddr_in remote = ipv4_address(given->sin_addr.s_addr, given->sin_port);
    bool is_bound = socket->bound.address != INADDR_ANY && socket->bound.port != INPORT_ANY;
    struct sockaddr_in local = is_bound ? ipv4_address(socket->bound.address, socket->bound.port)
                                        : ipv4_address(next_source(&context->sources, &remote), 0);
    int handle =
        local.sin_addr.s_addr == INADDR_ANY
            ? pillion_connect(context->worker, (struct sockaddr *)&remote, sizeof(remote))
            : pillion_connect_from(context->worker, (struct sockaddr *)&local, sizeof(local),
                                   (struct sockaddr *)&remote, sizeof(remote));
    if (handle == -ENETUNREACH || handle == -EXDEV)
        return -EINVAL;
    if (handle == -EADDRNOTAVAIL && !is_bound)
        return -EAGAIN;
    return handle == -ENOBUFS ? -ENOMEM : handle;
}

/* The errno for a socket that has been connected before. */
static int connect_again(struct mtcp_context *context, struct socket *socket)
{
    if (socket->state == SOCKET_CONNECTING)
        socket_check_handshake(context, socket);
    if (socket->state == SOCKET_FAILED && !socket->was_open)
        return socket->error ? socket->error : ECONNREFUSED;
    return socket->state == SOCKET_CONNECTING ? EALREADY : EISCONN;
}

PUBLIC int mtcp_connect(mctx_t mctx, int sockid, const struct sockaddr *addr, socklen_t addrlen)
{
    struct socket *socket = socket_find(mctx, sockid);
    if (!socket)
        return -1;
    if (!is_stream(socket))
        return fail(ENOTSOCK);
    if (!addr)
        return fail(EFAULT);
    if (addrlen < sizeof(struct sockaddr_in) || addr->sa_family != AF_INET)
        return fail(EAFNOSUPPORT);
    if (socket->state != SOCKET_FRESH)
        return fail(connect_again(mctx, socket));

    int saved_errno = errno;
    int handle = start_handshake(mctx, socket, (const struct sockaddr_in *)addr);
    if (handle < 0)
        return fail(-handle);
    socket->state = SOCKET_CONNECTING;
    socket->handle = handle;
    mctx->connection_count++;
    socket_review_watch(mctx, socket);
    if (socket->nonblocking)
        return fail(EINPROGRESS);
    if (socket_await(mctx, socket, PILLION_WRITABLE) < 0)
        return -1;
    errno = saved_errno;
    return socket->state == SOCKET_FAILED ? fail(socket->error) : 0;
}
