/* SPDX-License-Identifier: MIT */
#include "host/port.h"

#include <errno.h>
#include <netinet/in.h>
#include <unistd.h>

int endpoint_from_sockaddr(struct endpoint *endpoint, const struct sockaddr *address,
                           socklen_t length)
{
    if (!address || length < sizeof(struct sockaddr_in))
        return -EINVAL;
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
        *endpoint = (struct endpoint){ip_from_v4(&v4->sin_addr), ntohs(v4->sin_port)};
        return 0;
    }
    if (address->sa_family != AF_INET6)
        return -EAFNOSUPPORT;
    if (length < sizeof(struct sockaddr_in6))
        return -EINVAL;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
    *endpoint = (struct endpoint){ip_from_v6(&v6->sin6_addr), ntohs(v6->sin6_port)};
    return 0;
}

socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, int ifindex,
                               struct sockaddr_storage *address)
{
    memset(address, 0, sizeof(*address));
    if (ip_is_v4(&endpoint->address)) {
        struct sockaddr_in v4 = {
            .sin_family = AF_INET,
            .sin_port = htons(endpoint->port),
            .sin_addr.s_addr = endpoint->address.words[3],
        };
        memcpy(address, &v4, sizeof(v4));
        return sizeof(v4);
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint->port)};
    memcpy(&v6.sin6_addr, endpoint->address.bytes, sizeof(v6.sin6_addr));
    if (IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr))
        v6.sin6_scope_id = (uint32_t)ifindex;
    memcpy(address, &v6, sizeof(v6));
    return sizeof(v6);
}

static int bind_socket(struct endpoint *endpoint, int ifindex, bool for_server)
{
    struct sockaddr_storage storage;
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t length = endpoint_to_sockaddr(endpoint, ifindex, &storage);
    int descriptor = socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -errno;

    int reuse = for_server;
    int v6_only = 0;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse));
    if (storage.ss_family == AF_INET6)
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, sizeof(v6_only));
    if (bind(descriptor, address, length) < 0 || getsockname(descriptor, address, &length) < 0) {
        int error = -errno;
        close(descriptor);
        return error;
    }
    endpoint_from_sockaddr(endpoint, address, length);
    return descriptor;
}

int port_reserve(struct endpoint *endpoint, int ifindex, bool for_server)
{
    bool any_port = endpoint->port == 0;
    int descriptor = bind_socket(endpoint, ifindex, for_server);
    /* On a kernel without IPv6, "both families" is IPv4. */
    if (descriptor == -EAFNOSUPPORT && ip_is_any(&endpoint->address)) {
        endpoint->address = ip_from_v4(&(uint32_t){0});
        descriptor = bind_socket(endpoint, ifindex, for_server);
    }
    if (descriptor < 0 || !for_server || !any_port)
        return descriptor;

    /* A socket that stops listening keeps only a port that it asked for by number. */
    int by_number = bind_socket(endpoint, ifindex, for_server);
    close(descriptor);
    return by_number;
}
