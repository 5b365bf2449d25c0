/* SPDX-License-Identifier: MIT */
/* Epoll instances and their registrations. */
#include "epoll.h"

#include <fcntl.h>
#include <stdlib.h>

static bool is_own(const struct socket *socket)
{
    return socket->state == SOCKET_PIPE || socket->state == SOCKET_FAILED;
}

void epoll_adopt(struct mtcp_context *context, struct socket *socket)
{
    struct epoll *epoll = socket->epoll;
    int id = id_of(context, socket);
    if (epoll->own_count++ == 0) {
        epoll->first_own = socket->next = socket->previous = id;
    } else {
        struct socket *first = &context->sockets[epoll->first_own];
        socket->next = epoll->first_own;
        socket->previous = first->previous;
        context->sockets[first->previous].next = id;
        first->previous = id;
    }
    socket->error_is_news = true;
}

void epoll_remove(struct mtcp_context *context, struct socket *socket)
{
    struct epoll *epoll = socket->epoll;
    int id = id_of(context, socket);
    for (int i = epoll->next; i < epoll->count; i++)
        if (epoll->batch[i].data == (uint64_t)id)
            epoll->batch[i].events = TRANSLATED;
    if (unlikely(is_own(socket))) {
        context->sockets[socket->previous].next = socket->next;
        context->sockets[socket->next].previous = socket->previous;
        if (epoll->first_own == id)
            epoll->first_own = socket->next;
        epoll->own_count--;
    }
    socket->epoll = NULL;
}

static uint32_t events_to_watch(const struct mtcp_context *context, const struct socket *socket)
{
    uint32_t mask = socket->mask;
    if (!socket->epoll)
        return 0;
    /* A reset is no error to mTCP, so it would end every wait with nothing to report. */
    if (unlikely(socket->state == SOCKET_RESET) && room_after_reset(context, socket) > 0 &&
        !(mask & (MTCP_EPOLLIN | MTCP_EPOLLOUT | MTCP_EPOLLRDHUP)))
        return 0;
    return PILLION_ERROR | (mask & MTCP_EPOLLIN ? PILLION_READABLE : 0) |
           (mask & MTCP_EPOLLOUT ? PILLION_WRITABLE : 0) | (mask & MTCP_EPOLLET ? PILLION_EDGE : 0);
}

void epoll_update_watches(struct mtcp_context *context)
{
    for (int i = 0; i < context->stale_count; i++) {
        int id = context->stale_watches[i];
        struct socket *socket = &context->sockets[id];
        socket->watch_is_stale = false;
        if (socket->handle == NO_HANDLE)
            continue;
        uint32_t events = events_to_watch(context, socket);
        int set = socket->epoll ? socket->epoll->set : socket->watched_set;
        if (events != socket->watched || set != socket->watched_set || socket->must_rewatch)
            pillion_watch_in(context->worker, set, socket->handle, events, id);
        socket->watched = (uint16_t)events;
        socket->watched_set = (uint8_t)set;
        socket->must_rewatch = false;
    }
    context->stale_count = 0;
}

static void enrol(struct mtcp_context *context, struct epoll *epoll, struct socket *socket,
                  const struct mtcp_epoll_event *event)
{
    if (socket->epoll != epoll) {
        if (socket->epoll)
            epoll_remove(context, socket);
        socket->epoll = epoll;
        if (unlikely(is_own(socket)))
            epoll_adopt(context, socket);
    }
    socket->mask = event->events | MTCP_EPOLLERR;
    socket->data = event->data.u64;
    socket_review_watch(context, socket);
    if (event->events & MTCP_EPOLLET) {
        socket->must_rewatch = socket->error_is_news = true;
        if (socket->state == SOCKET_PIPE)
            pipe_renew_events(socket);
    }
}

PUBLIC int mtcp_epoll_ctl(mctx_t mctx, int epid, int op, int sockid, struct mtcp_epoll_event *event)
{
    struct epoll *epoll = epoll_find(mctx, epid);
    if (unlikely(!epoll))
        return -1;
    if (unlikely(sockid < 0 || sockid >= mctx->capacity))
        return fail(EBADF);
    if (unlikely(!event && op != MTCP_EPOLL_CTL_DEL))
        return fail(EINVAL);
    struct socket *socket = &mctx->sockets[sockid];

    switch (op) {
    case MTCP_EPOLL_CTL_ADD:
        if (socket->epoll)
            return fail(EEXIST);
        /* mTCP accepts an id that is not open, and its programs abort on a failure. */
        if (likely(socket->state != SOCKET_FREE))
            enrol(mctx, epoll, socket, event);
        return 0;
    case MTCP_EPOLL_CTL_MOD:
        if (!socket->epoll)
            return fail(ENOENT);
        enrol(mctx, epoll, socket, event);
        return 0;
    case MTCP_EPOLL_CTL_DEL:
        if (!socket->epoll)
            return fail(ENOENT);
        epoll_remove(mctx, socket);
        socket_review_watch(mctx, socket);
        return 0;
    default:
        return 0;
    }
}

PUBLIC int mtcp_epoll_create(mctx_t mctx, int size)
{
    if (!context_is_usable(mctx))
        return -1;
    if (size < 1)
        return fail(EINVAL);
    struct socket *socket = socket_take(mctx, SOCKET_EPOLL);
    if (!socket)
        return -1;
    struct epoll *epoll = calloc(1, sizeof(*epoll));
    int set = epoll ? pillion_create_set(mctx->worker) : -ENOMEM;
    if (set < 0) {
        free(epoll);
        socket_give_back(mctx, socket);
        return fail(set == -ENOSPC ? ENFILE : ENOMEM);
    }
    epoll->set = set;
    socket->instance = epoll;
    return id_of(mctx, socket);
}

PUBLIC int mtcp_epoll_create1(mctx_t mctx, int flags)
{
    return flags & ~O_CLOEXEC ? fail(EINVAL) : mtcp_epoll_create(mctx, 1);
}

void epoll_destroy(struct mtcp_context *context, struct epoll *epoll)
{
    for (int id = 0; id < context->used; id++) {
        struct socket *socket = &context->sockets[id];
        if (socket->epoll == epoll)
            socket->epoll = NULL;
        if (socket->watched_set == epoll->set)
            socket->watched = socket->watched_set = 0;
    }
    pillion_destroy_set(context->worker, epoll->set);
    free(epoll);
}

PUBLIC char *EventToString(uint32_t event)
{
    switch (event) {
    case MTCP_EPOLLNONE:
        return "NONE";
    case MTCP_EPOLLIN:
        return "IN";
    case MTCP_EPOLLPRI:
        return "PRI";
    case MTCP_EPOLLOUT:
        return "OUT";
    case MTCP_EPOLLERR:
        return "ERR";
    case MTCP_EPOLLHUP:
        return "HUP";
    case MTCP_EPOLLRDHUP:
        return "RDHUP";
    default:
        return NULL;
    }
}
