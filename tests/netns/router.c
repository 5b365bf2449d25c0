/* SPDX-License-Identifier: MIT */
/*
 * router DEVICE STEP...: makes the calls that bear on routing, and prints a line for each.
 * The counters that are not zero follow on standard error.
 *   route ADDRESS BITS GATEWAY|-     neighbour ADDRESS BITS MAC     dscp N     user NAME
 *   connect ADDRESS PORT             ask, which sends a byte and waits for one
 */
#include <errno.h>
#include <net/ethernet.h>
#include <netdb.h>
#include <netinet/ether.h>
#include <pillion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct pillion *stack;
static struct pillion_worker *worker;
static int handle = PILLION_OUTGOING;

static void print(void *file, enum pillion_log_level level, const char *message)
{
    (void)level;
    (void)fprintf(file, "%s\n", message);
}

static struct sockaddr *parse(struct sockaddr_storage *address, const char *host, const char *port)
{
    struct addrinfo *found;
    if (getaddrinfo(host, port, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found))
        return NULL;
    memcpy(address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return (struct sockaddr *)address;
}

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static int await(uint32_t events)
{
    struct pillion_event event;
    pillion_watch(worker, handle, events, 0);
    int count = pillion_wait(worker, &event, 1, 20000000);
    pillion_watch(worker, handle, 0, 0);
    return count == 1 ? -pillion_get_option(worker, handle, PILLION_OPTION_ERROR) : -ETIMEDOUT;
}

static int connect_to(const char *host, const char *port)
{
    struct sockaddr_storage address;
    if (handle >= 0)
        pillion_close(worker, handle);
    handle = pillion_connect(worker, parse(&address, host, port), sizeof(address));
    return handle < 0 ? handle : await(PILLION_WRITABLE);
}

static int ask(void)
{
    char byte = '?';
    pillion_send(worker, handle, &byte, 1);
    int error = await(PILLION_READABLE);
    return error || pillion_receive(worker, handle, &byte, 1) == 1 ? error : -EPIPE;
}

/* Returns the number of words that it took. */
static int step(char **words, int *result)
{
    struct sockaddr_storage prefix;
    struct sockaddr_storage gateway;
    if (strcmp(words[0], "route") == 0) {
        *result = pillion_add_route(stack, parse(&prefix, words[1], NULL), number(words[2]),
                                    parse(&gateway, words[3], NULL));
        return 4;
    }
    if (strcmp(words[0], "neighbour") == 0) {
        *result = pillion_add_neighbour(stack, parse(&prefix, words[1], NULL), number(words[2]),
                                        (const uint8_t *)ether_aton(words[3]));
        return 4;
    }
    if (strcmp(words[0], "connect") == 0) {
        *result = connect_to(words[1], words[2]);
        return 3;
    }
    if (strcmp(words[0], "dscp") == 0) {
        *result = pillion_set_option(worker, handle, PILLION_OPTION_DSCP, number(words[1]));
        return 2;
    }
    if (strcmp(words[0], "user") == 0) {
        *result = pillion_drop_privileges(stack, words[1]);
        return 2;
    }
    *result = ask();
    return 1;
}

static void print_counters(void)
{
    struct pillion_counter counters[256];
    int count = pillion_counters(stack, counters, 256);
    for (int i = 0; i < count && i < 256; i++)
        if (counters[i].value)
            (void)fprintf(stderr, "%s %llu\n", counters[i].name,
                          (unsigned long long)counters[i].value);
}

int main(int argc, char **argv)
{
    struct pillion_options options = {sizeof(options), argv[1], .workers = 2, .log = print,
                                      .log_context = stderr};
    if (pillion_open(&options, &stack) < 0)
        return 1;
    worker = pillion_worker(stack, 1);
    for (int at = 2, result; at < argc;) {
        at += step(argv + at, &result);
        puts(result ? strerrorname_np(-result) : "ok");
    }
    print_counters();
    pillion_stop(stack, 2000);
    return 0;
}
