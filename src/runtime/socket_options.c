/* SPDX-License-Identifier: MIT */
#include "runtime/socket_options.h"

#include "host/port.h"
#include "wire/bytes.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* The range of TCP_MAXSEG. */
    LINUX_MIN_MSS = 88,
    LINUX_MAX_MSS = 32767,
    /* The bits of SO_BUF_LOCK. */
    SEND_BUFFER_LOCK = 1,
    RECEIVE_BUFFER_LOCK = 2,
};

static int set_integer(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof(value)) < 0 ? -errno : 0;
}

static int set_algorithm(int socket, enum tcp_algorithm algorithm)
{
    const char *name = algorithm == TCP_CUBIC ? "cubic" : "reno";
    return setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name, strlen(name)) < 0 ? -errno : 0;
}

int socket_configure(int socket, bool is_v4, const struct tcp_settings *old,
                     const struct tcp_settings *new)
{
    int ip = is_v4 ? IPPROTO_IP : IPPROTO_IPV6;
    bool resized =
        old->receive_buffer != new->receive_buffer || old->send_buffer != new->send_buffer;
    const struct {
        bool changed;
        int level;
        int name;
        uint32_t value;
    } options[] = {
#define CHANGE(field, level, name) {old->field != new->field, level, name, new->field}
        CHANGE(user_timeout_ms, IPPROTO_TCP, TCP_USER_TIMEOUT),
        CHANGE(keepalive_idle, IPPROTO_TCP, TCP_KEEPIDLE),
        CHANGE(keepalive_interval, IPPROTO_TCP, TCP_KEEPINTVL),
        CHANGE(keepalive_probes, IPPROTO_TCP, TCP_KEEPCNT),
        CHANGE(keepalive, SOL_SOCKET, SO_KEEPALIVE),
        CHANGE(no_delay, IPPROTO_TCP, TCP_NODELAY),
        CHANGE(hop_limit, ip, is_v4 ? IP_TTL : IPV6_UNICAST_HOPS),
#undef CHANGE
        {old->dscp != new->dscp, ip, is_v4 ? IP_TOS : IPV6_TCLASS, new->dscp * 4U},
        {resized && new->receive_buffer, SOL_SOCKET, SO_RCVBUF, new->receive_buffer},
        {resized && new->send_buffer, SOL_SOCKET, SO_SNDBUF, new->send_buffer},
        /* A buffer that is unlocked grows again. */
        {resized, SOL_SOCKET, SO_BUF_LOCK,
         (new->receive_buffer ? RECEIVE_BUFFER_LOCK : 0) |
             (new->send_buffer ? SEND_BUFFER_LOCK : 0)},
    };

    int first_error = old->algorithm == new->algorithm ? 0 : set_algorithm(socket, new->algorithm);
    for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++) {
        if (!options[i].changed)
            continue;
        int error = set_integer(socket, options[i].level, options[i].name, (int)options[i].value);
        first_error = first_error ? first_error : error;
    }
    return first_error;
}

int socket_cap_segments(int socket, int max_segment)
{
    uint32_t cap = min_u32(max_u32((uint32_t)max_segment, LINUX_MIN_MSS), LINUX_MAX_MSS);
    return set_integer(socket, IPPROTO_TCP, TCP_MAXSEG, max_segment ? (int)cap : 0);
}

int socket_read_option(int socket, int name)
{
    int value = 0;
    socklen_t size = sizeof(value);
    return getsockopt(socket, SOL_SOCKET, name, &value, &size) < 0 ? -errno : value;
}

int socket_prepare_listener(int socket)
{
    return set_integer(socket, IPPROTO_TCP, TCP_NODELAY, tcp_default_settings().no_delay);
}

int socket_share_clients(int socket)
{
    return set_integer(socket, SOL_SOCKET, SO_REUSEPORT, 1);
}

/* Either option lets the port serve other destinations too. */
static int bind_local_end(int socket, const struct flow *flow, int scope)
{
    struct endpoint local = {flow->local, flow->local_port};
    struct sockaddr_storage address;

    if (ip_is_any(&local.address))
        local.address =
            ip_is_v4(&flow->remote) ? ip_from_v4(&(uint32_t){0}) : (struct ip_address){0};
    if (local.port)
        set_integer(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    else
        set_integer(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    socklen_t length = endpoint_to_sockaddr(&local, scope, &address);
    return bind(socket, (struct sockaddr *)&address, length) < 0 ? -errno : 0;
}

int socket_connect(const struct flow *flow, int scope, const struct tcp_settings *settings)
{
    struct sockaddr_storage remote;
    socklen_t length =
        endpoint_to_sockaddr(&(struct endpoint){flow->remote, flow->remote_port}, scope, &remote);
    int made = socket(remote.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made < 0)
        return -errno;

    /* As for an accepted socket, an option that this kernel refuses does not end it. */
    struct tcp_settings of_linux = tcp_default_settings();
    of_linux.no_delay = false;
    socket_configure(made, ip_is_v4(&flow->remote), &of_linux, settings);
    if (settings->max_segment)
        socket_cap_segments(made, settings->max_segment);

    bool is_named = flow->local_port || !ip_is_any(&flow->local);
    int error = is_named ? bind_local_end(made, flow, scope) : 0;
    if (!error && connect(made, (struct sockaddr *)&remote, length) < 0 && errno != EINPROGRESS)
        error = errno == EADDRNOTAVAIL && flow->local_port ? -EADDRINUSE : -errno;
    if (error)
        close(made);
    return error ? error : made;
}

/* With a time, SO_LINGER would make close block. A user time-out is the nearest that does not. */
void socket_before_close(int socket, const struct tcp_settings *settings)
{
    uint32_t linger_ms = settings->linger * 1000U;
    if (settings->linger != TCP_NO_LINGER &&
        (settings->user_timeout_ms == 0 || linger_ms < settings->user_timeout_ms))
        set_integer(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)linger_ms);
}

void socket_reset(int socket)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    close(socket);
}
