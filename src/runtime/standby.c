/* SPDX-License-Identifier: MIT */
/*
 * The thread that keeps TCP going while the application stays away from pillion_wait.
 *
 * It sleeps on a one-shot timer, which an active application keeps pushing ahead of itself, so it
 * does not run at all under load. Once the application sleeps, the timer fires one last time.
 */
#include "runtime/kernel_connection.h"
#include "runtime/worker.h"

#include <errno.h>
#include <signal.h>
#include <sys/timerfd.h>

enum {
    /* It takes over after an absence of between these two. */
    SHORTEST_ABSENCE_US = 5000,
    LONGEST_ABSENCE_US = 10000,
    /* However often the worker sleeps, it pushes the timer no more often than this. */
    SPARE_TIME_STEP_US = 1000,
    /*
     * Linux sends a loss probe after as little as 2 ms. So at the start, and after an application
     * has stayed away for long, its next absences are cut short, for so many system calls.
     */
    LONG_TAKEOVER_US = 20000,
    EAGER_WATCHES = 128,
    FIRST_EAGER_WATCHES = 16, /* each delays a reply, and most applications are prompt */
    EAGER_ABSENCE_US = 500,
};

static void set_timer(const struct standby *standby, uint64_t due)
{
    struct itimerspec setting = {.it_value = as_timespec(due)};
    timerfd_settime(standby->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

static void keep_timer_ahead(struct pillion_worker *worker, uint64_t margin)
{
    struct standby *standby = &worker->standby;
    if (standby->timer_due >= worker->now + margin)
        return;
    standby->timer_due = worker->now + LONGEST_ABSENCE_US;
    set_timer(standby, standby->timer_due);
}

void standby_watch(struct pillion_worker *worker)
{
    struct standby *standby = &worker->standby;
    standby->watched_since_sleep = true;
    if (likely(standby->eager_watches == 0)) {
        keep_timer_ahead(worker, SHORTEST_ABSENCE_US);
        return;
    }
    uint64_t due = worker->now + EAGER_ABSENCE_US;
    if (standby->timer_due <= due && standby->timer_due >= due - EAGER_ABSENCE_US / 2)
        return;
    standby->eager_watches--;
    standby->timer_due = due;
    set_timer(standby, due);
}

void standby_relieve(struct pillion_worker *worker)
{
    struct standby *standby = &worker->standby;
    standby->driving = false;
    /* The timer that tells it to stop must stay as it is. */
    if (!atomic_load(&standby->stopping) &&
        monotonic_microseconds() >= standby->driving_since + LONG_TAKEOVER_US)
        standby->eager_watches = EAGER_WATCHES;
}

void standby_before_sleep(struct pillion_worker *worker)
{
    if (worker->standby.watched_since_sleep && worker->standby.timer_due > worker->now)
        keep_timer_ahead(worker, LONGEST_ABSENCE_US - SPARE_TIME_STEP_US);
    worker->standby.watched_since_sleep = false;
}

/* It needs its own, since it may still be in poll() when the application is there again. */
static unsigned copy_polls(struct pillion_worker *worker)
{
    struct standby *standby = &worker->standby;
    unsigned shared = POLL_SOCKETS + worker->io->queue_count;
    for (unsigned i = 0; i < shared; i++)
        standby->polls[i] = (struct pollfd){.fd = worker->polls[i].fd, .events = POLLIN};
    standby->polls[shared] = (struct pollfd){.fd = standby->timer, .events = POLLIN};
    return shared + 1;
}

/* Entered and left with the lock. Returns once the application is back. */
static void drive_until_relieved(struct pillion_worker *worker)
{
    struct standby *standby = &worker->standby;

    /* It may have been set and have fired again since it was read, and would end every poll. */
    set_timer(standby, 0);
    worker->counters.standby_takeovers++;
    worker->kernel_events_due = 0;
    standby->driving = true;
    standby->driving_since = monotonic_microseconds();
    atomic_store(&worker->sleeping, false);
    while (standby->driving && !atomic_load(&standby->stopping)) {
        kernel_connections_send_gathered(worker);
        bool more = worker_drive(worker);
        if (handles_any_queued(&worker->handles) || worker->device_is_gone ||
            atomic_load(&worker->woken))
            worker_ring_foreign_loop(worker);
        uint64_t deadline = worker_deadline(worker);
        if (more || !worker_may_sleep(worker, deadline)) {
            lock_share(&worker->lock);
            continue;
        }
        unsigned poll_count = copy_polls(worker);
        lock_release(&worker->lock);
        worker_poll(standby->polls, poll_count, monotonic_microseconds(), deadline);
        lock_take(&worker->lock);
        if (standby->driving)
            worker_after_sleep(worker, standby->polls);
    }
}

static void *stand_by(void *argument)
{
    struct pillion_worker *worker = argument;
    struct standby *standby = &worker->standby;
    uint64_t expirations;
    uint64_t patience = EAGER_ABSENCE_US;

    while (!atomic_load(&standby->stopping)) {
        if (read(standby->timer, &expirations, sizeof(expirations)) < 0)
            continue;
        /* Queueing for the lock would make each of the application's calls wake us. */
        if (!lock_try(&worker->lock)) {
            set_timer(standby, monotonic_microseconds() + patience);
            patience = min_u64(2 * patience, SHORTEST_ABSENCE_US);
            continue;
        }
        patience = EAGER_ABSENCE_US;
        /* Unless the application has set the timer again since it fired. */
        if (monotonic_microseconds() >= standby->timer_due) {
            standby->timer_due = 0;
            if (!worker->awaited)
                drive_until_relieved(worker);
        } else {
            set_timer(standby, standby->timer_due);
        }
        lock_release(&worker->lock);
    }
    return NULL;
}

static int prepare(struct pillion_worker *worker)
{
    struct standby *standby = &worker->standby;
    size_t shared = POLL_SOCKETS + queues_limit(worker);

    standby->polls = arena_reserve(worker->arena, (shared + 1) * sizeof(struct pollfd));
    if (!standby->polls)
        return -ENOMEM;
    standby->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    return standby->timer < 0 ? -errno : 0;
}

/* It may start again after standby_stop. */
int standby_start(struct pillion_worker *worker)
{
    struct standby *standby = &worker->standby;
    int error = standby->timer < 0 ? prepare(worker) : 0;
    if (error)
        return error;
    lock_take(&worker->lock);
    atomic_store(&standby->stopping, false);
    standby->timer_due = 0;
    keep_timer_ahead(worker, SHORTEST_ABSENCE_US);
    standby->eager_watches = FIRST_EAGER_WATCHES;
    lock_release(&worker->lock);

    /* Signals are the application's. */
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    error = pthread_create(&standby->thread, NULL, stand_by, worker);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    standby->started = error == 0;
    if (standby->started)
        pthread_setname_np(standby->thread, "pillion-standby");
    return -error;
}

void standby_stop(struct pillion_worker *worker)
{
    struct standby *standby = &worker->standby;
    if (!standby->started)
        return;
    /* An active application must not push the timer ahead again before the standby has seen it. */
    lock_take(&worker->lock);
    atomic_store(&standby->stopping, true);
    standby->eager_watches = 0;
    standby->timer_due = NEVER;
    set_timer(standby, 1);
    lock_release(&worker->lock);
    pthread_join(standby->thread, NULL);
    standby->started = false;
}
