/* SPDX-License-Identifier: MIT */
/* libpillion, with one worker and its default settings. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../on_pillion.h"
#include "transport.h"

static struct pillion *stack;
static struct pillion_worker *worker;

static int stack_listen(uint16_t port)
{
    const struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    return pillion_listen(stack, (const struct sockaddr *)&any, sizeof(any), 0);
}

static int stack_accept(int listener)
{
    return pillion_accept(worker, listener);
}

static uint16_t stack_client_port(int handle, bool accepted)
{
    struct sockaddr_storage local, remote;
    struct sockaddr_in6 client; /* the port is in the same place for IPv4 */
    int error = pillion_addresses(worker, handle, &local, &remote);

    if (error < 0)
        fail("a connection has no address: %s", strerror(-error));
    memcpy(&client, accepted ? &remote : &local, sizeof(client));
    return ntohs(client.sin6_port);
}

static ssize_t stack_send(int handle, const void *bytes, size_t size)
{
    return pillion_send(worker, handle, bytes, size);
}

static ssize_t stack_receive(int handle, void *bytes, size_t size)
{
    return pillion_receive(worker, handle, bytes, size);
}

static void stack_shutdown(int handle)
{
    pillion_shutdown(worker, handle);
}

static void stack_close(int handle)
{
    pillion_close(worker, handle);
}

static void stack_watch(int handle, bool to_write, uint64_t tag)
{
    pillion_watch(worker, handle, to_write ? PILLION_WRITABLE : PILLION_READABLE, tag);
}

static int stack_wait(uint64_t *tags, int timeout_ms)
{
    struct pillion_event events[TRANSPORT_EVENTS];
    int count = pillion_wait(worker, events, TRANSPORT_EVENTS, timeout_ms * INT64_C(1000));

    for (int i = 0; i < count; i++)
        tags[i] = events[i].data;
    return count;
}

static void stack_print_counters(FILE *file)
{
    int count = pillion_counters(stack, NULL, 0);
    struct pillion_counter *counters = calloc(count, sizeof(*counters));

    if (!counters)
        fail("out of memory");
    pillion_counters(stack, counters, count);
    for (int i = 0; i < count; i++)
        fprintf(file, "%s\"%s\": %" PRIu64, i ? ", " : "{", counters[i].name, counters[i].value);
    fputc('}', file);
    free(counters);
}

static void stack_stop(void)
{
    pillion_stop(stack, 0);
}

const struct transport *open_pillion(const char *device, const char *xdp_mode)
{
    static const struct transport transport = {
        .listen = stack_listen,
        .accept = stack_accept,
        .client_port = stack_client_port,
        .send = stack_send,
        .receive = stack_receive,
        .shutdown = stack_shutdown,
        .close = stack_close,
        .watch = stack_watch,
        .wait = stack_wait,
        .print_counters = stack_print_counters,
        .stop = stack_stop,
    };

    stack = open_stack(device, xdp_mode);
    worker = pillion_worker(stack, 0);
    return &transport;
}
