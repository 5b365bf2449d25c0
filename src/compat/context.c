/* SPDX-License-Identifier: MIT */
/* The life of a context, and its socket ids. */
#include "context.h"

#include "notice.h"

#include <stdlib.h>

enum {
    OWN_RECEIVE_BUFFER = 256 * 1024,
    MAX_RECEIVE_BUFFER = 16 << 20,
    MAX_SEND_BUFFER = 1 << 30,
};

/* A released id goes to the back: programs look at a closed id's slot after opening the next. */
struct socket *socket_take(struct mtcp_context *context, enum socket_state state)
{
    int id = context->first_free;
    if (context->used < context->capacity) {
        id = context->used++;
    } else if (likely(id != NO_ID)) {
        context->first_free = context->sockets[id].next;
    } else {
        errno = ENFILE;
        return NULL;
    }
    struct socket *socket = &context->sockets[id];
    *socket = (struct socket){
        .state = state,
        .handle = NO_HANDLE,
        .watch_is_stale = socket->watch_is_stale,
    };
    return socket;
}

void socket_give_back(struct mtcp_context *context, struct socket *socket)
{
    int id = id_of(context, socket);
    socket->state = SOCKET_FREE;
    socket->handle = NO_HANDLE;
    socket->next = NO_ID;
    if (context->first_free == NO_ID)
        context->first_free = id;
    else
        context->sockets[context->last_free].next = id;
    context->last_free = id;
}

struct socket *network_socket_find(const struct mtcp_context *context, int id)
{
    struct socket *socket = socket_find(context, id);
    if (socket && !is_stream(socket) && socket->state != SOCKET_LISTENER) {
        errno = ENOTSOCK;
        return NULL;
    }
    return socket;
}

/* The usual 8 KiB would throttle a connection, so a size counts only beyond Pillion's own. */
static void enlarge(const struct mtcp_context *context, int handle, enum pillion_option option,
                    int size, int own, int most)
{
    int chosen = size < most ? size : most;
    pillion_set_option(context->worker, handle, option, size > own ? chosen : 0);
}

void context_configure(const struct mtcp_context *context, int handle)
{
    enlarge(context, handle, PILLION_OPTION_RECEIVE_BUFFER, context->conf.rcvbuf_size,
            OWN_RECEIVE_BUFFER, MAX_RECEIVE_BUFFER);
    enlarge(context, handle, PILLION_OPTION_SEND_BUFFER, context->conf.sndbuf_size, OWN_SEND_BUFFER,
            MAX_SEND_BUFFER);
    pillion_set_option(context->worker, handle, PILLION_OPTION_CONGESTION,
                       library.settings.congestion);
}

static void context_free(struct mtcp_context *context)
{
    free(context->sockets);
    free(context->stale_watches);
    free(context);
}

static struct mtcp_context *context_make(int core, struct pillion_worker *worker)
{
    const struct mtcp_conf *conf = &library.settings.conf;
    struct mtcp_context *context = malloc(sizeof(*context));
    if (!context)
        return NULL;
    *context = (struct mtcp_context){
        .worker = worker,
        .sockets = calloc(conf->max_concurrency, sizeof(struct socket)),
        .capacity = conf->max_concurrency,
        .first_free = NO_ID,
        .stale_watches = calloc(conf->max_concurrency, sizeof(int)),
        .round = 1,
        .interrupts_seen = atomic_load(&interrupt_count),
        .core = core,
        .conf = *conf,
    };
    if (!context->sockets || !context->stale_watches) {
        context_free(context);
        return NULL;
    }
    idle_set_timeout(context, conf->tcp_timeout);
    context_configure(context, PILLION_OUTGOING);
    return context;
}

/* Returns a positive errno. */
static int add_context(int core)
{
    const struct mtcp_conf *conf = &library.settings.conf;
    if (!library.initialised) {
        notice("no context can be made before mtcp_init has succeeded");
        return EINVAL;
    }
    if (core < 0 || core >= conf->num_cores) {
        notice("there is no core %d, since num_cores is %d: raise it, or use fewer threads", core,
               conf->num_cores);
        return EINVAL;
    }
    if (library.contexts[core]) {
        notice("core %d already has a context: give each thread a core of its own", core);
        return EBUSY;
    }
    struct pillion_worker *worker = library_worker_for(core);
    if (!worker)
        return ENODEV;
    library.contexts[core] = context_make(core, worker);
    if (library.contexts[core])
        return 0;
    notice("no memory for %d socket ids: lower max_concurrency", conf->max_concurrency);
    return ENOMEM;
}

PUBLIC mctx_t mtcp_create_context(int cpu)
{
    int saved_errno = errno;
    pthread_mutex_lock(&library.lock);
    int error = add_context(cpu);
    struct mtcp_context *context = error ? NULL : library.contexts[cpu];
    pthread_mutex_unlock(&library.lock);
    errno = error ? error : saved_errno;
    return context;
}

PUBLIC void mtcp_destroy_context(mctx_t mctx)
{
    int saved_errno = errno;
    if (!mctx)
        return;
    for (int id = 0; id < mctx->used; id++)
        if (mctx->sockets[id].state != SOCKET_FREE)
            socket_close(mctx, &mctx->sockets[id]);
    /* The program may exit next. What does not leave now is the standby thread's to send. */
    context_drive(mctx);

    pthread_mutex_lock(&library.lock);
    library.contexts[mctx->core] = NULL;
    pthread_mutex_unlock(&library.lock);
    context_free(mctx);
    errno = saved_errno;
}
