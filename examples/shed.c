/* SPDX-License-Identifier: MIT */
/* An echo server that has XDP shed new clients while it has LIMIT of them. */
#include "shed.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <netinet/in.h>
#include <pillion.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print(void *context, enum pillion_log_level level, const char *message)
{
    (void)context;
    if (level != PILLION_LOG_INFO)
        fprintf(stderr, "shed: %s\n", message);
}

static int report(int map, struct load *load, bool is_overloaded)
{
    const __u32 only = 0;

    if (load->is_overloaded == is_overloaded)
        return 0;
    load->is_overloaded = is_overloaded;
    const int error = bpf_map_update_elem(map, &only, load, BPF_ANY);
    fprintf(stderr, "%s\n", error ? strerror(-error) : is_overloaded ? "shedding" : "admitting");
    return error;
}

/* False once the client has gone. */
static bool echo(struct pillion_worker *worker, int client)
{
    const void *data;
    const ssize_t waiting = pillion_peek(worker, client, &data);
    if (waiting <= 0)
        return waiting == -EAGAIN;

    const ssize_t sent = pillion_send(worker, client, data, waiting);
    if (sent > 0)
        pillion_consume(worker, client, sent);
    pillion_watch(worker, client, sent == waiting ? PILLION_READABLE : PILLION_WRITABLE, 0);
    return sent > 0 || sent == -EAGAIN;
}

static void serve(struct pillion_worker *worker, int listener, int map, __u16 port, long limit)
{
    struct load load = {.port = port};
    struct pillion_event event;
    long clients = 0;

    pillion_watch(worker, listener, PILLION_READABLE, 0);
    fputs("listening\n", stderr);
    while (report(map, &load, clients >= limit) == 0 && pillion_wait(worker, &event, 1, -1) > 0) {
        if (event.handle == listener) {
            for (int client; (client = pillion_accept(worker, listener)) >= 0; clients++)
                pillion_watch(worker, client, PILLION_READABLE, 0);
        } else if (!echo(worker, event.handle)) {
            pillion_close(worker, event.handle);
            clients--;
        }
    }
}

int main(int argc, char **argv)
{
    const long port = argc == 5 || argc == 6 ? strtol(argv[2], NULL, 10) : 0;
    const long limit = port ? strtol(argv[3], NULL, 10) : 0;
    if (port < 1 || port > 65535 || limit < 1) {
        fputs("usage: shed DEVICE PORT LIMIT shed.bpf.o [native|generic]\n", stderr);
        return 2;
    }
    struct pillion_options options = {.size = sizeof(options), .device = argv[1], .log = print};
    if (argc == 6)
        options.xdp_mode = strcmp(argv[5], "generic") ? PILLION_XDP_NATIVE : PILLION_XDP_GENERIC;
    struct pillion *stack;
    if (pillion_open(&options, &stack) < 0)
        return 1;

    struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    const int listener = pillion_listen(stack, (struct sockaddr *)&any, sizeof(any), 0);
    if (listener >= 0 && pillion_load_stage_file(stack, argv[4]) == 0 &&
        pillion_drop_privileges(stack, NULL) == 0)
        serve(pillion_worker(stack, 0), listener, pillion_stage_map(stack, "load"), port, limit);
    pillion_stop(stack, 0);
    return 1;
}
