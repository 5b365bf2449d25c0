/* SPDX-License-Identifier: MIT */
#include "common/crew.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"

struct crew_member {
    struct crew *crew;
    pthread_t thread;
    unsigned index;
};

static volatile sig_atomic_t status_on_signal;

static sigset_t stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    return set;
}

bool crew_init(struct crew *crew, unsigned size)
{
    sigset_t set = stop_signals();
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    /* A reader of the log that goes away must not end the program. */
    signal(SIGPIPE, SIG_IGN);

    *crew = (struct crew){
        .size = size,
        .members = calloc(size, sizeof(struct crew_member)),
        .signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK),
        .returns = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    if (crew->members && crew->signals >= 0 && crew->returns >= 0)
        return true;
    log_line("cannot prepare the workers: %s; check the limits with ulimit -a", strerror(errno));
    crew_dismiss(crew);
    return false;
}

static void *run_member(void *argument)
{
    const struct crew_member *member = argument;
    struct crew *crew = member->crew;
    int result = pillion_pin(pillion_worker(crew->stack, member->index));
    if (result < 0)
        log_line("warning: worker %u runs unpinned: %s", member->index, strerror(-result));
    crew->work(crew->context, member->index);
    eventfd_write(crew->returns, 1);
    return NULL;
}

bool crew_start(struct crew *crew, struct pillion *stack, crew_work_fn *work, void *context)
{
    crew->stack = stack;
    crew->work = work;
    crew->context = context;
    for (; crew->started < crew->size; crew->started++) {
        struct crew_member *member = &crew->members[crew->started];
        *member = (struct crew_member){.crew = crew, .index = crew->started};
        int error = pthread_create(&member->thread, NULL, run_member, member);
        if (error != 0) {
            log_line("cannot start worker %u: %s; lower --cores or raise ulimit -u", member->index,
                     strerror(error));
            crew_give_order(crew, CREW_QUIT);
            return false;
        }
    }
    return true;
}

enum crew_event crew_wait(struct crew *crew, int64_t deadline)
{
    struct pollfd watched[] = {{crew->signals, POLLIN, 0}, {crew->returns, POLLIN, 0}};
    while (crew->returned < crew->started) {
        if (poll(watched, 2, (int)timeout_until(deadline, clock_now(), MILLISECOND)) == 0)
            return CREW_DEADLINE;
        struct signalfd_siginfo received;
        if (read(crew->signals, &received, sizeof(received)) == sizeof(received))
            return received.ssi_signo == SIGUSR1 ? CREW_REPORT_SIGNAL : CREW_STOP_SIGNAL;
        eventfd_t count;
        if (eventfd_read(crew->returns, &count) == 0)
            crew->returned += (unsigned)count;
    }
    return CREW_DONE;
}

void crew_give_order(struct crew *crew, enum crew_order order)
{
    enum crew_order current = crew_order(crew);
    do {
        if (current >= order)
            return;
    } while (!atomic_compare_exchange_weak(&crew->order, &current, order));
    struct pillion_worker *worker;
    for (unsigned i = 0; (worker = pillion_worker(crew->stack, i)); i++)
        pillion_wake(worker);
}

void crew_dismiss(struct crew *crew)
{
    for (unsigned i = 0; crew->members && i < crew->started; i++)
        pthread_join(crew->members[i].thread, NULL);
    free(crew->members);
    if (crew->signals >= 0)
        close(crew->signals);
    if (crew->returns >= 0)
        close(crew->returns);
}

/* The kernel detaches the XDP program when the process ends. */
static void exit_at_once(int number)
{
    (void)number;
    _exit(status_on_signal);
}

void crew_exit_on_signal(int status)
{
    sigset_t set = stop_signals();
    status_on_signal = status;
    signal(SIGTERM, exit_at_once);
    signal(SIGINT, exit_at_once);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}
