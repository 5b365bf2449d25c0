/* SPDX-License-Identifier: MIT */
/*
 * hoarder DEVICE: listens on port 9 with little memory, and stays away from the library until
 * SIGUSR1. Then it reads each connection to its end, and answers with the number of bytes.
 */
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <pillion.h>
#include <signal.h>
#include <stdio.h>

static void print(void *file, enum pillion_log_level level, const char *message)
{
    (void)level;
    fprintf(file, "%s\n", message);
}

static void count_bytes(struct pillion_worker *worker, const struct pillion_event *event)
{
    static char bytes[65536];
    ssize_t size = pillion_receive(worker, event->handle, bytes, sizeof(bytes));
    if (size > 0 || size == -EAGAIN) {
        pillion_watch(worker, event->handle, PILLION_READABLE, event->data + (size > 0 ? size : 0));
        return;
    }
    int length = snprintf(bytes, sizeof(bytes), "%" PRIu64, event->data);
    if (pillion_send(worker, event->handle, bytes, (size_t)length) == -EAGAIN)
        pillion_watch(worker, event->handle, PILLION_WRITABLE, event->data);
    else
        pillion_close(worker, event->handle);
}

int main(int argc, char **argv)
{
    struct pillion_options options = {sizeof(options), argv[argc - 1], .worker_memory = 16 << 20,
                                      .log = print, .log_context = stderr};
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(9)};
    struct pillion *stack;
    sigset_t release;

    sigemptyset(&release);
    sigaddset(&release, SIGUSR1);
    sigprocmask(SIG_BLOCK, &release, NULL);
    if (pillion_open(&options, &stack) < 0)
        return 1;
    int listener = pillion_listen(stack, (struct sockaddr *)&any, sizeof(any), 60000);
    if (listener < 0)
        return 1;
    fputs("listening\n", stderr);
    while (sigwaitinfo(&release, NULL) < 0)
        continue;

    struct pillion_worker *worker = pillion_worker(stack, 0);
    struct pillion_event events[64];
    pillion_watch(worker, listener, PILLION_READABLE, 0);
    for (int count; (count = pillion_wait(worker, events, 64, -1)) >= 0;)
        for (int i = 0; i < count; i++)
            if (events[i].handle == listener)
                for (int handle; (handle = pillion_accept(worker, listener)) >= 0;)
                    pillion_watch(worker, handle, PILLION_READABLE, 0);
            else
                count_bytes(worker, &events[i]);
    return 1;
}
