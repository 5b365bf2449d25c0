/* SPDX-License-Identifier: MIT */
#include "roles.h"

#include <arpa/inet.h>
#include <string.h>

static const char *device;

void give_up(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    _exit(1);
}

static void print(void *context, enum pillion_log_level level, const char *message)
{
    (void)context, (void)level;
    fprintf(stderr, "%s\n", message);
}

struct pillion *open_stack(unsigned workers)
{
    struct pillion_options options = {
        sizeof(options),           device,      workers, PILLION_XDP_NATIVE,
        .worker_memory = 64 << 20, .log = print};
    struct pillion *stack;
    REQUIRE(pillion_open(&options, &stack) == 0);
    return stack;
}

int listen_for_peer(struct pillion *stack)
{
    struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(PORT)};
    int listener = pillion_listen(stack, (struct sockaddr *)&any, sizeof(any), 0);
    REQUIRE(listener >= 0);
    return listener;
}

int connect_to_peer(struct pillion_worker *worker, const char *address)
{
    struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    REQUIRE(inet_pton(AF_INET, address, &peer.sin_addr) == 1);
    int handle = pillion_connect(worker, (struct sockaddr *)&peer, sizeof(peer));
    REQUIRE(handle >= 0);
    return handle;
}

void await_input(struct pillion_worker *worker, int handle)
{
    struct pillion_event event;
    REQUIRE(pillion_watch(worker, handle, PILLION_READABLE, 0) == 0);
    REQUIRE(pillion_wait(worker, &event, 1, -1) == 1 && event.events == PILLION_READABLE);
    REQUIRE(pillion_watch(worker, handle, 0, 0) == 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(const char *argument);
    } roles[] = {
        {"burst", play_burst},
        {"restart", play_restart},
        {"sleep", play_sleep},
        {"threads", play_threads},
    };
    setlinebuf(stdout);
    for (size_t i = 0; argc == 4 && i < sizeof(roles) / sizeof(*roles); i++) {
        if (strcmp(argv[2], roles[i].name) == 0) {
            device = argv[1];
            roles[i].play(argv[3]);
            return 0;
        }
    }
    fputs("usage: worker-test DEVICE burst|restart COUNT, or DEVICE sleep|threads PEER\n", stderr);
    return 2;
}
