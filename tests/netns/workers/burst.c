/* SPDX-License-Identifier: MIT */
/* Queues a full segment on each of many connections, waits once, and freezes with its standby. */
#include "roles.h"

#include <signal.h>

enum {
    MOST = 1024,
    FULL_SEGMENT = 1448,
    /* XDP_MAX_TX_SKB_BUDGET, and what kernels without it send for one wake-up. */
    OPTION_BUDGET = 9,
    OLD_BUDGET = 32,
};

static void send_as_older_kernels_do(void)
{
    bool done = false;
    for (int descriptor = 0; descriptor < MOST; descriptor++) {
        int domain;
        socklen_t size = sizeof(domain);
        /* Only the one with a transmit ring takes it. */
        if (getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_XDP)
            done |= setsockopt(descriptor, SOL_XDP, OPTION_BUDGET, &(int){OLD_BUDGET},
                               sizeof(int)) == 0 ||
                    errno == ENOPROTOOPT;
    }
    REQUIRE(done);
}

void play_burst(const char *count)
{
    static const char segment[FULL_SEGMENT];
    long connections = strtol(count, NULL, 10);
    REQUIRE(connections <= MOST);
    struct pillion *stack = open_stack(1);
    struct pillion_worker *worker = pillion_worker(stack, 0);
    int listener = listen_for_peer(stack);
    int handles[MOST];
    struct pillion_event event;

    send_as_older_kernels_do();
    puts("listening");
    for (long i = 0; i < connections; i++) {
        await_input(worker, listener);
        handles[i] = pillion_accept(worker, listener);
    }
    for (long i = 0; i < connections; i++)
        REQUIRE(pillion_send(worker, handles[i], segment, sizeof(segment)) == sizeof(segment));
    REQUIRE(pillion_wait(worker, &event, 1, 0) == 0);
    raise(SIGSTOP);
    pillion_stop(stack, 0);
}
