/* SPDX-License-Identifier: MIT */
/* A context is one of Pillion's workers, and a table of socket ids. */
#pragma once

#include "clock.h"
#include "library.h"

#include <mtcp_epoll.h>

enum {
    NO_ID = -1,
    NO_HANDLE = -1,
    /* The least room that a Pillion connection has without being told. */
    OWN_SEND_BUFFER = 64 * 1024,
};

enum socket_state {
    SOCKET_FREE,
    SOCKET_FRESH,      /* a stream that is neither connected nor listening */
    SOCKET_CONNECTING, /* as far as we have seen */
    SOCKET_OPEN,
    SOCKET_RESET,  /* reads as ended, and swallows writes */
    SOCKET_FAILED, /* refused or timed out; it has no handle */
    SOCKET_LISTENER,
    SOCKET_EPOLL,
    SOCKET_PIPE,
};

struct socket {
    uint8_t state; /* enum socket_state */
    bool nonblocking;
    uint8_t quiet_sweeps; /* see idle.c */
    uint8_t error;        /* for SO_ERROR */
    int handle;
    uint16_t balked_round; /* the latest in which a call gave EAGAIN */

    /* Its registration, unless `epoll` is NULL. Pillion hears of it when the next wait starts. */
    uint32_t mask;
    struct epoll *epoll;
    uint64_t data;
    uint16_t watched; /* the events that Pillion was last told, for `watched_set` */
    uint8_t watched_set;
    bool watch_is_stale : 1; /* it is in the context's list of those; outlives a close */
    bool must_rewatch : 1;
    bool error_is_news : 1;
    bool is_bound : 1;
    bool was_open : 1;
    /* In the free list, or among its epoll's own sockets. */
    int next;
    int previous;

    union {
        struct {
            in_addr_t address;
            in_port_t port;
        } bound;            /* until it connects; a listener keeps it */
        uint32_t backlog;   /* open: see idle.c */
        uint32_t swallowed; /* reset */
        struct epoll *instance;
        struct pipe *pipe;
    };
};

/* mtcp_init_rss's local addresses. */
struct sources {
    struct sockaddr_in destination;
    uint32_t first; /* in host order */
    uint32_t count;
    uint32_t turn;
};

struct mtcp_context {
    struct pillion_worker *worker;
    struct socket *sockets;
    int capacity;
    int used; /* ids from here on were never given out */
    int first_free;
    int last_free;
    int *stale_watches;
    int stale_count;
    uint16_t round; /* counts the times that the stack was run; never 0 */
    unsigned interrupts_seen;
    atomic_bool awaits_pipes; /* whoever changes a pipe must wake the worker */

    unsigned connection_count;
    int64_t sweep_interval_us; /* 0 without an idle time-out */
    int64_t next_sweep_us;

    int core;
    struct mtcp_conf conf;
    struct sources sources;
};

static inline int id_of(const struct mtcp_context *context, const struct socket *socket)
{
    return (int)(socket - context->sockets);
}

static inline bool is_stream(const struct socket *socket)
{
    return socket->state >= SOCKET_FRESH && socket->state <= SOCKET_FAILED;
}

/* It has a connection's handle. */
static inline bool is_connection(const struct socket *socket)
{
    return socket->state >= SOCKET_CONNECTING && socket->state <= SOCKET_RESET;
}

/* These two set errno when they fail. */
static inline bool context_is_usable(const struct mtcp_context *context)
{
    if (likely(context && !atomic_load_explicit(&exit_is_forced, memory_order_relaxed)))
        return true;
    errno = context ? EPERM : EINVAL;
    return false;
}

static inline struct socket *socket_find(const struct mtcp_context *context, int id)
{
    if (unlikely(!context_is_usable(context)))
        return NULL;
    if (likely(id >= 0 && id < context->capacity && context->sockets[id].state != SOCKET_FREE))
        return &context->sockets[id];
    errno = EBADF;
    return NULL;
}

static inline void socket_review_watch(struct mtcp_context *context, struct socket *socket)
{
    if (!socket->watch_is_stale) {
        socket->watch_is_stale = true;
        context->stale_watches[context->stale_count++] = id_of(context, socket);
    }
}

/* Makes the next wait look at it afresh, even if it is watched by edge. */
static inline void socket_rewatch(struct mtcp_context *context, struct socket *socket)
{
    socket->must_rewatch = true;
    socket_review_watch(context, socket);
}

/* A reset connection takes as much as its send buffer would have. */
static inline uint32_t room_after_reset(const struct mtcp_context *context,
                                        const struct socket *socket)
{
    int size = context->conf.sndbuf_size;
    return (size > OWN_SEND_BUFFER ? size : OWN_SEND_BUFFER) - socket->swallowed;
}

/* context.c */
/* NULL, with ENFILE, if no id is free. */
struct socket *socket_take(struct mtcp_context *context, enum socket_state state);
/* Gives the id back, and nothing else. */
void socket_give_back(struct mtcp_context *context, struct socket *socket);
/* A stream or a listener, or NULL with errno set. */
struct socket *network_socket_find(const struct mtcp_context *context, int id);
/* Applies the configuration to a listener, or to PILLION_OUTGOING. */
void context_configure(const struct mtcp_context *context, int handle);

/* close.c */
void socket_close(struct mtcp_context *context, struct socket *socket);
void handle_abort(const struct mtcp_context *context, int handle);
/* Pillion has reported that positive errno, or the connection was idle for too long. */
void connection_note_error(struct mtcp_context *context, struct socket *socket, int error);
/* Moves a connection to the state that these events of Pillion's show. */
void connection_note_events(struct mtcp_context *context, struct socket *socket, uint32_t events);

/* progress.c */
/* pillion_wait_in with the idle time-out; 0 after a signal. The deadline is 0, a time, or -1. */
int context_wait(struct mtcp_context *context, int set, struct pillion_event *events, int capacity,
                 int64_t deadline_us);
/* Runs the stack once, without sleeping. */
void context_drive(struct mtcp_context *context);
/* After EAGAIN. True if the program seems to poll, so that the stack has now been run for it. */
bool socket_balk(struct mtcp_context *context, struct socket *socket);
/* Sleeps until one of Pillion's events, or a failure. -1 with errno after a forced exit. */
int socket_await(struct mtcp_context *context, struct socket *socket, uint32_t events);
/* Finds out, without sleeping, whether a handshake has ended. */
void socket_check_handshake(struct mtcp_context *context, struct socket *socket);

/* idle.c */
void idle_set_timeout(struct mtcp_context *context, int milliseconds);
/* Does the sweep, if it is due. True if that ended a connection. */
bool idle_sweep(struct mtcp_context *context, int64_t now_us);

/* pipe.c */
ssize_t pipe_read(struct mtcp_context *context, struct socket *end, char *data, size_t size,
                  bool peek);
ssize_t pipe_write(struct mtcp_context *context, struct socket *end, const char *data, size_t size);
/* The events to report now. */
uint32_t pipe_take_events(struct socket *end);
/* Makes what holds count as an edge. */
void pipe_renew_events(struct socket *end);
void pipe_close(struct mtcp_context *context, struct socket *end);
