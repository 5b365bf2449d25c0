/* SPDX-License-Identifier: MIT */
#include "runtime/strays.h"

#include "runtime/worker.h"
#include "xdp/catcher.h"

static void report(struct pillion *stack, int error)
{
    if (!error || stack->strays.has_warned)
        return;
    stack->strays.has_warned = true;
    stack_log(stack, PILLION_LOG_WARNING,
              "cannot catch segments that arrive by another interface than %s (%s), so Linux will "
              "reset their connections: check the limits on descriptors and local ports, and that "
              "the kernel allows BPF socket filters and sk_lookup programs",
              stack->device.name, strerror(-error));
}

void strays_start(struct pillion *stack)
{
    int any_socket = mnl_socket_get_fd(stack->workers[0]->paths.requests.socket);
    report(stack,
           catcher_open(pipeline_relay(stack->pipeline)->ring, any_socket, &stack->strays.catcher));
}

void strays_stop(struct pillion *stack)
{
    if (stack->strays.catcher)
        catcher_close(stack->strays.catcher);
    stack->strays.catcher = NULL;
}

void strays_watch_listener(struct pillion *stack, int socket)
{
    if (stack->strays.catcher)
        report(stack, catcher_watch_listener(stack->strays.catcher, socket));
}

void strays_watch_port(struct pillion *stack, uint16_t port)
{
    if (stack->strays.catcher)
        report(stack, catcher_watch_port(stack->strays.catcher, port));
}

void strays_leave_port(struct pillion *stack, uint16_t port)
{
    if (stack->strays.catcher)
        catcher_leave_port(stack->strays.catcher, port);
}
