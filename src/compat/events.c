/* SPDX-License-Identifier: MIT */
/* mtcp_epoll_wait: gathers a batch of events, and hands them out one bit to an entry. */
#include "epoll.h"

enum {
    /* The rest of a batch is for Pillion's events, so that neither kind starves the other. */
    OWN_BATCH = EPOLL_BATCH / 2
};

static uint32_t take_own_events(struct socket *socket)
{
    if (socket->state == SOCKET_PIPE)
        return pipe_take_events(socket);
    bool reports = socket->error_is_news || !(socket->mask & MTCP_EPOLLET);
    socket->error_is_news = false;
    return reports ? MTCP_EPOLLERR : 0;
}

static void gather_own(struct mtcp_context *context, struct epoll *epoll)
{
    for (unsigned left = epoll->own_count; left > 0 && epoll->count < OWN_BATCH; left--) {
        int id = epoll->first_own;
        uint32_t events = take_own_events(&context->sockets[id]);
        if (events)
            epoll->batch[epoll->count++] =
                (struct pillion_event){id, NO_HANDLE, TRANSLATED | events};
        epoll->first_own = context->sockets[id].next;
    }
}

/* 0, or a negative errno. */
static int gather(struct mtcp_context *context, struct epoll *epoll, int wanted, int64_t deadline)
{
    epoll->next = epoll->count = 0;
    epoll_update_watches(context);
    bool has_own = epoll->own_count > 0;
    if (unlikely(has_own)) {
        /* Before the look at the pipes, so that no change after it goes without a wake-up. */
        atomic_store(&context->awaits_pipes, true);
        gather_own(context, epoll);
    }
    int room = EPOLL_BATCH - epoll->count;
    int count = context_wait(context, epoll->set, epoll->batch + epoll->count,
                             wanted < room ? wanted : room, epoll->count > 0 ? 0 : deadline);
    if (unlikely(has_own))
        atomic_store(&context->awaits_pipes, false);
    if (unlikely(count < 0))
        return count;
    epoll->count += count;
    return 0;
}

static uint32_t events_after_reset(const struct mtcp_context *context, const struct socket *socket)
{
    if (room_after_reset(context, socket) == 0)
        return MTCP_EPOLLERR;
    if (!(socket->mask & MTCP_EPOLLRDHUP))
        return MTCP_EPOLLIN | MTCP_EPOLLOUT;
    bool has_data = pillion_get_option(context->worker, socket->handle, PILLION_OPTION_UNREAD) > 0;
    return MTCP_EPOLLRDHUP | MTCP_EPOLLOUT | (has_data ? MTCP_EPOLLIN : 0);
}

static inline uint32_t translate(struct mtcp_context *context, struct socket *socket,
                                 uint32_t events)
{
    if (unlikely(socket->state != SOCKET_OPEN || events & (PILLION_ERROR | TRANSLATED))) {
        if (events & TRANSLATED)
            return events & ~TRANSLATED;
        if (is_connection(socket))
            connection_note_events(context, socket, events);
        if (socket->state == SOCKET_FAILED)
            return take_own_events(socket);
        if (socket->state == SOCKET_RESET)
            return events_after_reset(context, socket);
    }
    return (events & PILLION_READABLE ? MTCP_EPOLLIN : 0) |
           (events & PILLION_WRITABLE ? MTCP_EPOLLOUT : 0);
}

static int hand_out(struct mtcp_context *context, struct epoll *epoll,
                    struct mtcp_epoll_event *events, int capacity)
{
    int count = 0;
    for (; epoll->next < epoll->count && count < capacity; epoll->next++) {
        struct pillion_event *entry = &epoll->batch[epoll->next];
        struct socket *socket = &context->sockets[entry->data];
        uint32_t bits = translate(context, socket, entry->events) & socket->mask;
        for (; bits && count < capacity; bits &= bits - 1)
            events[count++] = (struct mtcp_epoll_event){bits & -bits, {.u64 = socket->data}};
        if (unlikely(bits)) {
            entry->events = TRANSLATED | bits;
            break;
        }
    }
    return count;
}

static bool take_interrupt(struct mtcp_context *context, bool may_sleep)
{
    unsigned interrupts = atomic_load_explicit(&interrupt_count, memory_order_acquire);
    if (likely(interrupts == context->interrupts_seen) || !may_sleep)
        return false;
    context->interrupts_seen = interrupts;
    return true;
}

PUBLIC int mtcp_epoll_wait(mctx_t mctx, int epid, struct mtcp_epoll_event *events, int maxevents,
                           int timeout)
{
    struct epoll *epoll = epoll_find(mctx, epid);
    if (unlikely(!epoll)) {
        /* The first wait after a forced exit is the one that it interrupts. */
        return errno == EPERM && take_interrupt(mctx, true) ? fail(EINTR) : -1;
    }
    if (unlikely(!events || maxevents < 1))
        return fail(EINVAL);

    int64_t deadline = timeout > 0 ? clock_us() + timeout * 1000LL : timeout;
    for (;;) {
        if (unlikely(take_interrupt(mctx, timeout != 0)))
            return fail(EINTR);
        bool is_fresh = epoll->next == epoll->count;
        int error = is_fresh ? gather(mctx, epoll, maxevents, deadline) : 0;
        if (unlikely(error))
            return fail(-error);
        int count = hand_out(mctx, epoll, events, maxevents);
        if (count > 0 || (is_fresh && deadline >= 0 && clock_us() >= deadline))
            return count;
    }
}
