/* SPDX-License-Identifier: MIT */
/* An echo server that does at once all that several threads may. At the end it prints counters. */
#include "roles.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

enum {
    WORKERS = 4,
    MEDDLERS = 2,
    EVENTS = 16,
    MAX_COUNTERS = 512,
    /* Long enough for the standby to take over. */
    STALL_US = 25000,
    WAITS_PER_STALL = 150,
};

static struct pillion *stack;
static int listener;
static const char *peer_address;
static atomic_bool stopping;

/* Without copies, so that it uses the buffers while the standby may be at work on them. */
static void echo(struct pillion_worker *worker, int handle, bool stall)
{
    const void *input;
    void *output;
    ssize_t received = pillion_peek(worker, handle, &input);
    ssize_t room = received > 0 ? pillion_reserve(worker, handle, &output, received) : received;
    if (room > 0) {
        if (stall)
            usleep(STALL_US);
        memcpy(output, input, room);
        REQUIRE(pillion_commit(worker, handle, room) == 0);
        REQUIRE(pillion_consume(worker, handle, room) == 0);
    }
    if (room > 0 || room == -EAGAIN)
        pillion_watch(worker, handle, room < received ? PILLION_WRITABLE : PILLION_READABLE, 0);
    else
        pillion_close(worker, handle);
}

static void *serve(void *argument)
{
    struct pillion_worker *worker = argument;
    bool has_own_loop = worker == pillion_worker(stack, WORKERS - 1);
    struct pollfd own_loop = {has_own_loop ? pillion_descriptor(worker) : -1, .events = POLLIN};
    struct pillion_event events[EVENTS];

    pillion_watch(worker, listener, PILLION_READABLE, 0);
    for (unsigned waits = 1; !stopping; waits++) {
        int count = pillion_wait(worker, events, EVENTS, has_own_loop ? 0 : -1);
        REQUIRE(count >= 0);
        if (count == 0 && has_own_loop && !stopping)
            poll(&own_loop, 1, -1);
        for (int i = 0; i < count; i++)
            if (events[i].handle == listener)
                for (int handle; (handle = pillion_accept(worker, listener)) >= 0;)
                    pillion_watch(worker, handle, PILLION_READABLE, 0);
            else
                echo(worker, events[i].handle, i == 0 && waits % WAITS_PER_STALL == 0);
    }
    return NULL;
}

/* Makes connections on workers that other threads drive. */
static void *meddle(void *argument)
{
    struct pillion_counter counters[MAX_COUNTERS];
    for (unsigned turn = 0; !stopping; turn++) {
        struct pillion_worker *worker = pillion_worker(stack, turn % WORKERS);
        int handle = connect_to_peer(worker, peer_address);
        REQUIRE(pillion_set_option(worker, handle, PILLION_OPTION_KEEPALIVE, 1) == 0);
        REQUIRE(pillion_send(worker, handle, "hello", 5) == 5);
        pillion_counters(stack, counters, MAX_COUNTERS);
        pillion_wake(worker);
        usleep(STALL_US);
        REQUIRE(pillion_get_option(worker, handle, PILLION_OPTION_ERROR) == 0);
        REQUIRE(pillion_close(worker, handle) == 0);
    }
    return argument;
}

void play_threads(const char *peer)
{
    pthread_t threads[WORKERS + MEDDLERS];
    sigset_t orders;
    sigemptyset(&orders);
    sigaddset(&orders, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &orders, NULL);

    peer_address = peer;
    stack = open_stack(WORKERS);
    listener = listen_for_peer(stack);
    for (unsigned i = 0; i < WORKERS + MEDDLERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, i < WORKERS ? serve : meddle,
                               pillion_worker(stack, i)) == 0);
    puts("listening");

    REQUIRE(sigwait(&orders, &(int){0}) == 0);
    stopping = true;
    for (unsigned i = 0; i < WORKERS; i++)
        pillion_wake(pillion_worker(stack, i));
    for (unsigned i = 0; i < WORKERS + MEDDLERS; i++)
        pthread_join(threads[i], NULL);

    struct pillion_counter counters[MAX_COUNTERS];
    int count = pillion_counters(stack, counters, MAX_COUNTERS);
    for (int i = 0; i < count; i++)
        printf("%s=%llu\n", counters[i].name, (unsigned long long)counters[i].value);
    pillion_stop(stack, 1000);
}
