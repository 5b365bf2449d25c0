/* SPDX-License-Identifier: MIT */
#include "host/port.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/mman.h>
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

int sockaddr_scope(const struct sockaddr *address, int by_default)
{
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
    bool is_scoped = address->sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr);
    return is_scoped && v6->sin6_scope_id ? (int)v6->sin6_scope_id : by_default;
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

static int bind_socket(struct endpoint *endpoint, int ifindex, enum port_claim claim)
{
    struct sockaddr_storage storage;
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t length = endpoint_to_sockaddr(endpoint, ifindex, &storage);
    int descriptor = socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -errno;

    int reuse = claim != PORT_FOR_CLIENTS;
    int v6_only = 0;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse));
    if (claim == PORT_FOR_SERVERS)
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEPORT, &reuse, sizeof(reuse));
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

int port_reserve(struct endpoint *endpoint, int ifindex, enum port_claim claim)
{
    bool any_port = endpoint->port == 0;
    int descriptor = bind_socket(endpoint, ifindex, claim);
    /* On a kernel without IPv6, "both families" is IPv4. */
    if (descriptor == -EAFNOSUPPORT && ip_is_any(&endpoint->address)) {
        endpoint->address = ip_from_v4(&(uint32_t){0});
        descriptor = bind_socket(endpoint, ifindex, claim);
    }
    if (descriptor < 0 || claim == PORT_FOR_CLIENTS || !any_port)
        return descriptor;

    /* A socket that stops listening keeps only a port that it asked for by number. */
    int by_number = bind_socket(endpoint, ifindex, claim);
    close(descriptor);
    return by_number;
}

/*
 * A TCP socket can be mapped, for zero-copy receive, and a mapping keeps its file open. So the
 * binding lasts until munmap or the end of the process. The page is never touched.
 */
int port_hold(struct port_hold *hold, struct port_budget *budget, struct endpoint *endpoint,
              bool for_server)
{
    *hold = (struct port_hold){.socket = -1};
    int socket = port_reserve(endpoint, 0, for_server ? PORT_FOR_A_SERVER : PORT_FOR_CLIENTS);
    if (socket < 0)
        return socket;

    void *mapping = budget->mappings ? mmap(NULL, 1, PROT_NONE, MAP_SHARED, socket, 0) : MAP_FAILED;
    if (mapping != MAP_FAILED) {
        madvise(mapping, 1, MADV_DONTFORK);
        hold->mapping = mapping;
        budget->mappings--;
    } else if (budget->descriptors) {
        hold->socket = socket;
        budget->descriptors--;
        return 0;
    }
    close(socket);
    return hold->mapping ? 0 : -EMFILE;
}

void port_let_go(struct port_hold *hold, struct port_budget *budget)
{
    if (hold->mapping) {
        munmap(hold->mapping, 1);
        budget->mappings++;
    } else if (hold->socket >= 0) {
        close(hold->socket);
        budget->descriptors++;
    }
    *hold = (struct port_hold){.socket = -1};
}
