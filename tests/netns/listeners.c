/* SPDX-License-Identifier: MIT */
/*
 * listeners DEVICE ADDRESS PORT DSCP...: listens on each. It tells every client the counters that
 * are about cookies, and closes.
 */
#include <netdb.h>
#include <pillion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int listen_on(struct pillion *stack, char **words)
{
    struct pillion_worker *worker = pillion_worker(stack, 0);
    struct addrinfo *found;
    if (getaddrinfo(words[0], words[1], &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found))
        return -1;
    int listener = pillion_listen(stack, found->ai_addr, found->ai_addrlen, 0);
    freeaddrinfo(found);
    pillion_set_option(worker, listener, PILLION_OPTION_DSCP, (int)strtol(words[2], NULL, 10));
    return pillion_watch(worker, listener, PILLION_READABLE, (uint64_t)listener);
}

static void tell_cookies(struct pillion *stack, int client)
{
    struct pillion_counter counters[256];
    char text[256];
    int length = 0;
    int count = pillion_counters(stack, counters, 256);
    for (int i = 0; i < count && i < 256; i++)
        if (strstr(counters[i].name, "syn_cookie"))
            length += snprintf(text + length, sizeof(text) - length, "%s %llu\n", counters[i].name,
                               (unsigned long long)counters[i].value);
    pillion_send(pillion_worker(stack, 0), client, text, length);
}

int main(int argc, char **argv)
{
    struct pillion_options options = {sizeof(options), argv[1], .worker_memory = 128 << 20};
    struct pillion *stack;
    struct pillion_event event;

    if (pillion_open(&options, &stack) < 0)
        return 1;
    for (int at = 2; at + 2 < argc; at += 3)
        if (listen_on(stack, argv + at) < 0)
            return 1;
    if (puts("listening") < 0 || fflush(stdout) != 0)
        return 1;
    struct pillion_worker *worker = pillion_worker(stack, 0);
    while (pillion_wait(worker, &event, 1, -1) >= 0) {
        for (int client; (client = pillion_accept(worker, event.handle)) >= 0;) {
            tell_cookies(stack, client);
            pillion_close(worker, client);
        }
    }
    return 1;
}
