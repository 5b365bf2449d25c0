/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <string.h>

#include "../on_pillion.h"
#include "api.h"

static struct pillion *stack;
static struct pillion_worker *worker;
static struct pillion_event events[EVENTS_AT_ONCE];

int api_open(const char *device, const char *xdp_mode, uint16_t port)
{
    stack = open_stack(device, xdp_mode);
    worker = pillion_worker(stack, 0);
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(port)};
    int listener = pillion_listen(stack, (struct sockaddr *)&any, sizeof(any), BACKLOG);
    if (listener < 0)
        fail("cannot listen: %s", strerror(-listener));
    pillion_watch(worker, listener, PILLION_READABLE, 0);
    return listener;
}

void api_stop(void)
{
    pillion_stop(stack, 0);
}

int api_wait(void)
{
    int count = pillion_wait(worker, events, EVENTS_AT_ONCE, WAIT_MS * 1000L);
    if (count < 0 && count != -EINTR)
        fail("cannot wait: %s", strerror(-count));
    return count < 0 ? 0 : count;
}

int api_ready_socket(int index)
{
    return events[index].handle;
}

int api_accept(int listener)
{
    int socket = pillion_accept(worker, listener);
    if (socket >= 0)
        pillion_watch(worker, socket, PILLION_READABLE, 0);
    return socket;
}

ssize_t api_receive(int socket, char *bytes, size_t size)
{
    return pillion_receive(worker, socket, bytes, size);
}

ssize_t api_send(int socket, const char *bytes, size_t size)
{
    return pillion_send(worker, socket, bytes, size);
}

void api_close(int socket)
{
    pillion_close(worker, socket);
}
