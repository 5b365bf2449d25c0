/* SPDX-License-Identifier: MIT */
/* Sleeps for 2 s after each step of a connection's life, which it says as it takes it. */
#include "roles.h"

static void sleep_after(const char *step)
{
    puts(step);
    sleep(2);
}

/* As a loop does that handles events until none is left. */
static void poll_a_while(struct pillion_worker *worker)
{
    struct pillion_event event;
    for (int i = 0; i < 1000; i++)
        REQUIRE(pillion_wait(worker, &event, 1, 0) == 0);
}

/* It has all arrived, and there is room for it. */
static void echo_to_the_end(struct pillion_worker *worker, int handle)
{
    char data[4096];
    ssize_t size;
    while ((size = pillion_receive(worker, handle, data, sizeof(data))) > 0)
        REQUIRE(pillion_send(worker, handle, data, (size_t)size) == size);
    REQUIRE(size == 0 || size == -EAGAIN);
}

void play_sleep(const char *peer)
{
    struct pillion *stack = open_stack(1);
    struct pillion_worker *worker = pillion_worker(stack, 0);
    int listener = listen_for_peer(stack);
    int outgoing = connect_to_peer(worker, peer);
    sleep_after("listening");

    int incoming = pillion_accept(worker, listener);
    REQUIRE(incoming >= 0);
    poll_a_while(worker);
    puts("waiting");
    await_input(worker, incoming);
    sleep_after("woken");

    echo_to_the_end(worker, incoming);
    echo_to_the_end(worker, outgoing);
    REQUIRE(pillion_shutdown(worker, incoming) == 0 && pillion_close(worker, outgoing) == 0);
    sleep_after("answered");

    char byte;
    REQUIRE(pillion_receive(worker, incoming, &byte, 1) == 0);
    pillion_stop(stack, 0);
}
