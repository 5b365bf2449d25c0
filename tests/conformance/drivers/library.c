/* SPDX-License-Identifier: MIT */
/* Runs libpillion on an interface for the scripts, through the public API alone. */
#include "requests.h"

#include <err.h>
#include <netdb.h>
#include <pillion.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_COUNTERS = 256,
    BATCH = 64,
};

static struct pillion *stack;
static struct pillion_worker *worker;
static uint32_t events_of[MAX_HANDLES];

static void log_line(void *context, enum pillion_log_level level, const char *message)
{
    (void)context, (void)level;
    fprintf(stderr, "%s\n", message);
}

static void run_stack(void)
{
    struct pillion_event events[BATCH];
    int count;
    while ((count = pillion_wait(worker, events, BATCH, 0)) > 0)
        for (int i = 0; i < count; i++)
            events_of[events[i].handle] |= events[i].events;
    if (count < 0)
        errx(1, "pillion_wait: %s", strerror(-count));
}

static int watched(int handle)
{
    if (handle < 0)
        return handle;
    if (handle >= MAX_HANDLES)
        errx(1, "too many handles");
    events_of[handle] = 0;
    int error =
        pillion_watch(worker, handle, PILLION_READABLE | PILLION_WRITABLE | PILLION_EDGE, 0);
    return error ? error : handle;
}

/* The caller frees it. */
static struct addrinfo *take_endpoint(struct request *request)
{
    const char *address = take_word(request);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    struct addrinfo *endpoint;
    if (getaddrinfo(address, take_word(request), &hints, &endpoint) != 0)
        errx(1, "'%s' is not an address with a port", address);
    return endpoint;
}

static enum pillion_option take_option(struct request *request)
{
    static const char *const names[] = {
        [PILLION_OPTION_ERROR] = "error",
        [PILLION_OPTION_SOFT_ERROR] = "soft_error",
        [PILLION_OPTION_RECEIVE_BUFFER] = "receive_buffer",
        [PILLION_OPTION_SEND_BUFFER] = "send_buffer",
        [PILLION_OPTION_LINGER] = "linger",
        [PILLION_OPTION_USER_TIMEOUT] = "user_timeout_ms",
        [PILLION_OPTION_KEEPALIVE] = "keepalive",
        [PILLION_OPTION_KEEPALIVE_IDLE] = "keepalive_idle",
        [PILLION_OPTION_KEEPALIVE_INTERVAL] = "keepalive_interval",
        [PILLION_OPTION_KEEPALIVE_PROBES] = "keepalive_probes",
        [PILLION_OPTION_CONGESTION] = "algorithm",
        [PILLION_OPTION_NO_DELAY] = "no_delay",
        [PILLION_OPTION_PACING] = "pacing",
        [PILLION_OPTION_RESTART_AFTER_IDLE] = "restart_after_idle",
        [PILLION_OPTION_HOP_LIMIT] = "hop_limit",
        [PILLION_OPTION_DSCP] = "dscp",
        [PILLION_OPTION_MAX_SEGMENT] = "max_segment",
        [PILLION_OPTION_ECN] = "ecn",
        [PILLION_OPTION_TIMESTAMPS] = "timestamps",
    };
    const char *name = take_word(request);
    for (unsigned i = 0; i < sizeof(names) / sizeof(names[0]); i++)
        if (names[i] && strcmp(names[i], name) == 0)
            return i;
    errx(1, "there is no option named '%s'", name);
}

static int64_t call_listen(struct request *request)
{
    struct addrinfo *local = take_endpoint(request);
    unsigned backlog = (unsigned)take_number(request);
    int handle = pillion_listen(stack, local->ai_addr, local->ai_addrlen, backlog);
    freeaddrinfo(local);
    return watched(handle);
}

static int64_t call_accept(struct request *request)
{
    return watched(pillion_accept(worker, take_handle(request)));
}

static int64_t call_connect(struct request *request)
{
    struct addrinfo *remote = take_endpoint(request);
    struct sockaddr_in6 local = {.sin6_family = AF_INET6,
                                 .sin6_port = htons((uint16_t)take_number(request))};
    if (has_argument(request))
        errx(1, "pillion_connect_from takes no options");
    int handle = pillion_connect_from(worker, (struct sockaddr *)&local, sizeof(local),
                                      remote->ai_addr, remote->ai_addrlen);
    freeaddrinfo(remote);
    return watched(handle);
}

static int64_t call_send(struct request *request)
{
    return pillion_send(worker, take_handle(request), request->data, request->size);
}

static int64_t call_receive(struct request *request)
{
    int handle = take_handle(request);
    size_t size = (size_t)take_number(request);
    ssize_t result =
        pillion_receive(worker, handle, request->reply, size < MAX_DATA ? size : MAX_DATA);
    request->reply_size = result > 0 ? (size_t)result : 0;
    return result;
}

static int64_t call_shutdown(struct request *request)
{
    return pillion_shutdown(worker, take_handle(request));
}

static int64_t call_close(struct request *request)
{
    return pillion_close(worker, take_handle(request));
}

static int64_t call_get(struct request *request)
{
    int handle = take_handle(request);
    return pillion_get_option(worker, handle, take_option(request));
}

static int64_t call_set(struct request *request)
{
    int handle = take_handle(request);
    enum pillion_option option = take_option(request);
    return pillion_set_option(worker, handle, option, (int)take_number(request));
}

static int64_t call_events(struct request *request)
{
    int handle = take_handle(request);
    run_stack();
    uint32_t events = events_of[handle];
    events_of[handle] = 0;
    return events;
}

static int64_t call_counter(struct request *request)
{
    const char *name = take_word(request);
    struct pillion_counter counters[MAX_COUNTERS];
    int count = pillion_counters(stack, counters, MAX_COUNTERS);
    for (int i = 0; i < count && i < MAX_COUNTERS; i++)
        if (strcmp(counters[i].name, name) == 0)
            return (int64_t)counters[i].value;
    errx(1, "there is no counter named '%s'", name);
}

int main(int argc, char **argv)
{
    static const struct call calls[] = {
        {"listen", call_listen}, {"accept", call_accept},   {"connect", call_connect},
        {"send", call_send},     {"receive", call_receive}, {"shutdown", call_shutdown},
        {"close", call_close},   {"get", call_get},         {"set", call_set},
        {"events", call_events}, {"counter", call_counter}, {NULL, NULL},
    };
    if (argc != 2)
        errx(1, "usage: library-driver INTERFACE");
    struct pillion_options options = {.size = sizeof(options), .device = argv[1], .log = log_line};
    if (pillion_open(&options, &stack) != 0)
        return 1;
    worker = pillion_worker(stack, 0);

    struct pollfd sources[] = {
        {.fd = STDIN_FILENO, .events = POLLIN},
        {.fd = pillion_descriptor(worker), .events = POLLIN},
    };
    do {
        run_stack();
        if (poll(sources, 2, -1) < 0)
            errx(1, "poll failed");
    } while (!sources[0].revents || serve_request(calls, run_stack));
    pillion_stop(stack, 0);
    return 0;
}
