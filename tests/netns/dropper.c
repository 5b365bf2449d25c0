/* SPDX-License-Identifier: MIT */
/*
 * dropper alone|threaded USER INTERFACE...
 *
 * Opens a stack on each interface, drops its privileges and prints the outcome. Then it listens,
 * from port 7000 up, and never waits, so only the standbys can complete a handshake.
 */
#include <netinet/in.h>
#include <pillion.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_INTERFACE = 3,
    MAX_STACKS = 2,
    FIRST_PORT = 7000
};

static void print_log(void *context, enum pillion_log_level level, const char *message)
{
    (void)context;
    (void)level;
    fprintf(stderr, "%s\n", message);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void require(int result, const char *action)
{
    if (result >= 0)
        return;
    fprintf(stderr, "cannot %s: %s\n", action, strerror(-result));
    _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    struct pillion *stacks[MAX_STACKS];
    int count = argc - FIRST_INTERFACE;
    if (count < 1 || count > MAX_STACKS)
        return 2;
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);

    for (int i = 0; i < count; i++) {
        struct pillion_options options = {
            .size = sizeof(options), .device = argv[FIRST_INTERFACE + i], .log = print_log};
        require(pillion_open(&options, &stacks[i]), "open");
    }
    pthread_t thread;
    if (strcmp(argv[1], "threaded") == 0)
        require(-pthread_create(&thread, NULL, idle, NULL), "start a thread");
    require(pillion_pin(pillion_worker(stacks[0], 0)), "pin");
    int result = pillion_drop_privileges(stacks[0], argv[2]);

    for (int i = 0; i < count; i++) {
        struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(FIRST_PORT + i)};
        require(pillion_listen(stacks[i], (struct sockaddr *)&any, sizeof(any), 0), "listen");
    }
    fprintf(stderr, "outcome: %s\n", result < 0 ? strerrorname_np(-result) : "dropped");
    sigwaitinfo(&ending, NULL);
    for (int i = 0; i < count; i++)
        pillion_stop(stacks[i], 0);
    return EXIT_SUCCESS;
}
