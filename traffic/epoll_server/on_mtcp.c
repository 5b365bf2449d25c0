/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <mtcp_api.h>
#include <mtcp_epoll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../program.h"
#include "api.h"

static mctx_t context;
static int epoll;
static struct mtcp_epoll_event events[EVENTS_AT_ONCE];

static void initialise(const char *device, const char *xdp_mode)
{
    char path[32];
    int file = memfd_create("mtcp.conf", MFD_CLOEXEC);
    if (file < 0 || dprintf(file, "num_cores = 1\nport = %s\n", device) < 0 ||
        (xdp_mode && dprintf(file, "xdp = %s\n", xdp_mode) < 0))
        fail("cannot write the configuration: %s", strerror(errno));
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    if (mtcp_init(path) < 0)
        fail("cannot start on %s", device);
    close(file);
}

static void watch(int socket)
{
    struct mtcp_epoll_event event = {.events = MTCP_EPOLLIN, .data.sockid = socket};
    mtcp_setsock_nonblock(context, socket);
    mtcp_epoll_ctl(context, epoll, MTCP_EPOLL_CTL_ADD, socket, &event);
}

int api_open(const char *device, const char *xdp_mode, uint16_t port)
{
    initialise(device, xdp_mode);
    context = mtcp_create_context(0);
    if (!context)
        fail("cannot create a context");
    epoll = mtcp_epoll_create1(context, 0);

    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(port)};
    int listener = mtcp_socket(context, AF_INET, SOCK_STREAM, 0);
    if (mtcp_bind(context, listener, (struct sockaddr *)&any, sizeof(any)) < 0 ||
        mtcp_listen(context, listener, BACKLOG) < 0)
        fail("cannot listen: %s", strerror(errno));
    watch(listener);
    return listener;
}

void api_stop(void)
{
    mtcp_destroy_context(context);
    mtcp_destroy();
}

int api_wait(void)
{
    int count = mtcp_epoll_wait(context, epoll, events, EVENTS_AT_ONCE, WAIT_MS);
    if (count < 0 && errno != EINTR)
        fail("cannot wait: %s", strerror(errno));
    return count < 0 ? 0 : count;
}

int api_ready_socket(int index)
{
    return events[index].data.sockid;
}

int api_accept(int listener)
{
    int socket = mtcp_accept(context, listener, NULL, NULL);
    if (socket < 0)
        return -errno;
    watch(socket);
    return socket;
}

ssize_t api_receive(int socket, char *bytes, size_t size)
{
    ssize_t result = mtcp_read(context, socket, bytes, size);
    return result < 0 ? -errno : result;
}

ssize_t api_send(int socket, const char *bytes, size_t size)
{
    ssize_t result = mtcp_write(context, socket, bytes, size);
    return result < 0 ? -errno : result;
}

void api_close(int socket)
{
    mtcp_close(context, socket);
}
