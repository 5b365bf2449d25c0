/* SPDX-License-Identifier: MIT */
#include "runtime/kernel_connection.h"

#include "runtime/socket_options.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

enum {
    BUFFER_SIZE = 32 * 1024
};

struct kernel_connection {
    int socket;
    int error; /* Linux reports it once; we keep reporting it */
    /* Lent to the application by peek and by reserve, or NULL. */
    uint8_t *peeked;
    uint8_t *reserved;
    uint32_t peeked_size;
    uint32_t reserved_size;
    bool write_closed;
    struct flow flow;
    struct tcp_settings settings;
};

void kernel_connections_init(struct pillion_worker *worker)
{
    pool_init(&worker->kernel_connection_pool, worker->arena, sizeof(struct kernel_connection),
              POOL_CONNECTIONS);
    pool_init(&worker->kernel_buffer_pool, worker->arena, BUFFER_SIZE, POOL_CONNECTIONS);
}

static struct flow flow_of(int socket, const struct sockaddr_storage *peer)
{
    struct sockaddr_storage own = {0};
    socklen_t length = sizeof(own);
    struct endpoint local = {0};
    struct endpoint remote = {0};

    getsockname(socket, (struct sockaddr *)&own, &length);
    endpoint_from_sockaddr(&local, (struct sockaddr *)&own, sizeof(own));
    endpoint_from_sockaddr(&remote, (const struct sockaddr *)peer, sizeof(*peer));
    return (struct flow){local.address, remote.address, local.port, remote.port};
}

int kernel_connection_accept(struct pillion_worker *worker, int listening_socket,
                             const struct tcp_settings *settings)
{
    struct sockaddr_storage peer = {0};
    socklen_t length = sizeof(peer);
    int socket =
        accept4(listening_socket, (struct sockaddr *)&peer, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0)
        return -errno;

    int number = handles_next(&worker->handles);
    struct epoll_event changes = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.u32 = number}};
    struct kernel_connection *c = NULL;
    if (epoll_ctl(worker->kernel_events, EPOLL_CTL_ADD, socket, &changes) == 0)
        c = pool_allocate(&worker->kernel_connection_pool);
    if (!c) {
        close(socket);
        return -ENOMEM;
    }
    *c = (struct kernel_connection){
        .socket = socket,
        .flow = flow_of(socket, &peer),
        .settings = *settings,
    };
    /* A kernel that lacks the congestion control is no reason to turn the client away. */
    struct tcp_settings of_linux = tcp_default_settings();
    of_linux.no_delay = false;
    socket_configure(socket, ip_is_v4(&c->flow.local), &of_linux, settings);
    handles_take(&worker->handles, HANDLE_KERNEL_CONNECTION)->kernel = c;
    worker->kernel_connection_count++;
    worker->counters.kernel_connections++;
    return number;
}

static void take_back(struct pillion_worker *worker, uint8_t **buffer)
{
    if (*buffer)
        pool_free(&worker->kernel_buffer_pool, *buffer);
    *buffer = NULL;
}

void kernel_connection_close(struct pillion_worker *worker, struct kernel_connection *c)
{
    if (c->error)
        c->settings.linger = 0;
    socket_before_close(c->socket, &c->settings);
    /* A forked child may share the socket, which would keep it in the set. */
    epoll_ctl(worker->kernel_events, EPOLL_CTL_DEL, c->socket, NULL);
    close(c->socket);
    take_back(worker, &c->peeked);
    take_back(worker, &c->reserved);
    pool_free(&worker->kernel_connection_pool, c);
    worker->kernel_connection_count--;
}

static int read_socket_option(const struct kernel_connection *c, int name)
{
    int value = 0;
    socklen_t size = sizeof(value);
    return getsockopt(c->socket, SOL_SOCKET, name, &value, &size) < 0 ? -errno : value;
}

static int unacknowledged(const struct kernel_connection *c)
{
    int count = 0;
    return ioctl(c->socket, SIOCOUTQ, &count) < 0 ? -errno : count;
}

static int unread(const struct kernel_connection *c)
{
    int count = 0;
    return ioctl(c->socket, SIOCINQ, &count) < 0 ? -errno : count;
}

uint32_t kernel_connection_events(struct kernel_connection *c)
{
    struct pollfd state = {.fd = c->socket, .events = POLLIN | POLLOUT};
    poll(&state, 1, 0);
    if (state.revents & POLLERR && !c->error)
        c->error = read_socket_option(c, SO_ERROR);
    /* Linux's count includes the FIN. */
    uint32_t delivered = c->write_closed && unacknowledged(c) == 0 ? PILLION_DELIVERED : 0;
    if (c->error)
        return PILLION_READABLE | PILLION_WRITABLE | PILLION_ERROR | delivered;
    return (state.revents & POLLIN ? PILLION_READABLE : 0) |
           (state.revents & POLLOUT ? PILLION_WRITABLE : 0) | delivered;
}

static ssize_t outcome(struct kernel_connection *c, ssize_t result)
{
    if (result > 0)
        return result;
    if (result < 0 && errno != EAGAIN && !c->error)
        c->error = errno;
    if (c->error)
        return -c->error;
    return result < 0 ? -EAGAIN : 0;
}

ssize_t kernel_connection_receive(struct pillion_worker *worker, struct kernel_connection *c,
                                  void *data, size_t size)
{
    take_back(worker, &c->peeked);
    return outcome(c, recv(c->socket, data, size, 0));
}

ssize_t kernel_connection_peek(struct pillion_worker *worker, struct kernel_connection *c,
                               const void **data)
{
    if (!c->peeked)
        c->peeked = pool_allocate(&worker->kernel_buffer_pool);
    if (!c->peeked)
        return -ENOMEM;
    ssize_t size = outcome(c, recv(c->socket, c->peeked, BUFFER_SIZE, MSG_PEEK));
    if (size > 0) {
        c->peeked_size = (uint32_t)size;
        *data = c->peeked;
    } else {
        take_back(worker, &c->peeked);
    }
    return size;
}

int kernel_connection_consume(struct pillion_worker *worker, struct kernel_connection *c,
                              size_t size)
{
    int queued = (int)c->peeked_size;
    if (!c->peeked || size > c->peeked_size)
        queued = unread(c);
    if (queued < 0 || size > (size_t)queued)
        return -EINVAL;
    take_back(worker, &c->peeked);
    if (size > 0)
        recv(c->socket, NULL, size, MSG_TRUNC);
    return 0;
}

static int send_refusal(const struct kernel_connection *c)
{
    if (c->error || c->write_closed)
        return c->error ? -c->error : -EPIPE;
    return c->reserved ? -EBUSY : 0;
}

ssize_t kernel_connection_send(struct kernel_connection *c, const void *data, size_t size)
{
    int refusal = send_refusal(c);
    return refusal ? refusal : outcome(c, send(c->socket, data, size, MSG_NOSIGNAL));
}

/* A commit cannot be partial. A writable socket has a third of its buffer free: lend a quarter. */
ssize_t kernel_connection_reserve(struct pillion_worker *worker, struct kernel_connection *c,
                                  void **data, size_t size)
{
    bool writable = kernel_connection_events(c) & PILLION_WRITABLE;
    int refusal = size == 0 ? -EINVAL : send_refusal(c);
    if (refusal || !writable)
        return refusal ? refusal : -EAGAIN;
    c->reserved = pool_allocate(&worker->kernel_buffer_pool);
    if (!c->reserved)
        return -ENOMEM;
    uint32_t quarter = (uint32_t)read_socket_option(c, SO_SNDBUF) / 4;
    c->reserved_size = (uint32_t)min_u64(size, min_u32(quarter, BUFFER_SIZE));
    *data = c->reserved;
    return c->reserved_size;
}

int kernel_connection_commit(struct pillion_worker *worker, struct kernel_connection *c,
                             size_t size)
{
    if (!c->reserved || size > c->reserved_size)
        return -EINVAL;
    ssize_t sent = size > 0 ? outcome(c, send(c->socket, c->reserved, size, MSG_NOSIGNAL)) : 0;
    take_back(worker, &c->reserved);
    /* The kernel has run out of socket memory, and the stream now has a gap. */
    if (sent != (ssize_t)size && !c->error)
        c->error = ENOBUFS;
    return -c->error;
}

int kernel_connection_shutdown(struct kernel_connection *c)
{
    int refusal = send_refusal(c);
    if (refusal)
        return c->write_closed && !c->error ? 0 : refusal;
    /* It fails on a connection that has ended, whose error has yet to be read. */
    if (shutdown(c->socket, SHUT_WR) < 0) {
        int error = errno;
        kernel_connection_events(c);
        return c->error ? -c->error : -error;
    }
    c->write_closed = true;
    return 0;
}

/* SO_ERROR gives either kind of error, once. A fatal one leaves the socket closed. */
static int soft_error(struct kernel_connection *c)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);
    int error = read_socket_option(c, SO_ERROR);
    if (error <= 0 || getsockopt(c->socket, IPPROTO_TCP, TCP_INFO, &info, &size) < 0 ||
        info.tcpi_state != TCP_CLOSE)
        return error;
    c->error = c->error ? c->error : error;
    return 0;
}

int kernel_connection_state(struct kernel_connection *c, enum pillion_option option)
{
    switch (option) {
    case PILLION_OPTION_ERROR:
        kernel_connection_events(c);
        return c->error;
    case PILLION_OPTION_SOFT_ERROR:
        return soft_error(c);
    case PILLION_OPTION_UNACKNOWLEDGED:
        return unacknowledged(c);
    case PILLION_OPTION_UNREAD:
        return unread(c);
    /* Linux doubles both sizes, for its own bookkeeping. */
    case PILLION_OPTION_RECEIVE_BUFFER:
        return read_socket_option(c, SO_RCVBUF) / 2;
    case PILLION_OPTION_SEND_BUFFER:
        return read_socket_option(c, SO_SNDBUF) / 2;
    default:
        return -ENOPROTOOPT;
    }
}

struct tcp_settings kernel_connection_settings(const struct kernel_connection *c)
{
    return c->settings;
}

int kernel_connection_configure(struct kernel_connection *c, const struct tcp_settings *settings)
{
    int error = socket_configure(c->socket, ip_is_v4(&c->flow.local), &c->settings, settings);
    if (!error)
        c->settings = *settings;
    return error;
}

struct flow kernel_connection_flow(const struct kernel_connection *c)
{
    return c->flow;
}
