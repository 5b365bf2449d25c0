/* SPDX-License-Identifier: MIT */
#include "xdp/catcher.h"

#include "catcher.skel.h"
#include "xdp/quiet.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct catcher {
    struct catcher_bpf *skeleton;
    int namespace;
    unsigned port_count;
    /* These exist only while there are such ports, since Linux runs the link for UDP as well. */
    int sink;
    int link;
};

static int load(struct catcher *catcher, int ring)
{
    quiet_begin();
    catcher->skeleton = catcher_bpf__open();
    int error = catcher->skeleton ? bpf_map__reuse_fd(catcher->skeleton->maps.ring, ring) : -ENOMEM;
    if (!error)
        error = catcher_bpf__load(catcher->skeleton);
    quiet_end();
    return error;
}

int catcher_open(int ring, int any_socket, struct catcher **catcher)
{
    struct catcher *made = malloc(sizeof(*made));
    if (!made)
        return -ENOMEM;
    *made = (struct catcher){.namespace = ioctl(any_socket, SIOCGSKNS), .sink = -1, .link = -1};
    int error = made->namespace < 0 ? -errno : load(made, ring);
    if (error)
        catcher_close(made);
    else
        *catcher = made;
    return error;
}

static void close_sink(struct catcher *catcher)
{
    if (catcher->link >= 0)
        close(catcher->link);
    if (catcher->sink >= 0)
        close(catcher->sink);
    catcher->link = catcher->sink = -1;
}

void catcher_close(struct catcher *catcher)
{
    close_sink(catcher);
    if (catcher->namespace >= 0)
        close(catcher->namespace);
    quiet_begin();
    catcher_bpf__destroy(catcher->skeleton);
    quiet_end();
    free(catcher);
}

static int attach_filter(int socket, const struct bpf_program *program)
{
    int filter = bpf_program__fd(program);
    return setsockopt(socket, SOL_SOCKET, SO_ATTACH_BPF, &filter, sizeof(filter)) < 0 ? -errno : 0;
}

int catcher_watch_listener(const struct catcher *catcher, int socket)
{
    return attach_filter(socket, catcher->skeleton->progs.on_listener);
}

/* On 127.0.0.1, even if loopback is down. An IPv6 socket can stand in for both families. */
static int bind_to_loopback(int socket, int family)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    inet_pton(AF_INET6, "::ffff:127.0.0.1", &v6.sin6_addr);
    setsockopt(socket, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    int result = family == AF_INET ? bind(socket, (struct sockaddr *)&v4, sizeof(v4))
                                   : bind(socket, (struct sockaddr *)&v6, sizeof(v6));
    return result < 0 ? -errno : 0;
}

static int open_sink(struct catcher *catcher)
{
    int family = AF_INET6;
    int sink = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (sink < 0 && errno == EAFNOSUPPORT) {
        family = AF_INET;
        sink = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    }
    if (sink < 0)
        return -errno;

    int error = attach_filter(sink, catcher->skeleton->progs.on_sink);
    if (!error)
        error = bind_to_loopback(sink, family);
    if (!error && listen(sink, 0) < 0)
        error = -errno;
    if (!error)
        error = bpf_map_update_elem(bpf_map__fd(catcher->skeleton->maps.sink), &(uint32_t){0},
                                    &(uint64_t){sink}, BPF_ANY);
    if (error)
        close(sink);
    else
        catcher->sink = sink;
    return error;
}

static void set_watched(struct catcher *catcher, uint16_t port, bool watched)
{
    uint8_t *byte = &catcher->skeleton->bss->outgoing_ports[port / 8];
    if ((*byte >> port % 8 & 1) == watched)
        return;
    *byte ^= 1 << port % 8;
    catcher->port_count += watched ? 1 : -1;
}

int catcher_watch_port(struct catcher *catcher, uint16_t port)
{
    set_watched(catcher, port, true);
    int error = catcher->sink < 0 ? open_sink(catcher) : 0;
    if (error || catcher->link >= 0)
        return error;
    catcher->link = bpf_link_create(bpf_program__fd(catcher->skeleton->progs.to_sink),
                                    catcher->namespace, BPF_SK_LOOKUP, NULL);
    return catcher->link < 0 ? catcher->link : 0;
}

void catcher_leave_port(struct catcher *catcher, uint16_t port)
{
    set_watched(catcher, port, false);
    if (catcher->port_count == 0)
        close_sink(catcher);
}
