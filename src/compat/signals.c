/* SPDX-License-Identifier: MIT */
/* SIGINT, which mTCP's API makes the library's business. */
#include "library.h"

#include "clock.h"

#include <signal.h>

enum {
    /* Programs pass a SIGINT on to their other threads, which must not count as a second one. */
    SAME_INTERRUPT_MS = 1000
};

atomic_uint interrupt_count;
atomic_bool exit_is_forced;

static _Atomic(mtcp_sighandler_t) program_handler;
static _Atomic(struct pillion *) stack_to_wake;
static atomic_uint handlers_waking;
static atomic_llong first_interrupt_ms;
static atomic_bool always_forces_exit;
static struct sigaction earlier_action;

static bool is_second_interrupt(void)
{
    long long now = clock_us() / 1000;
    long long first = 0;
    return !atomic_compare_exchange_strong(&first_interrupt_ms, &first, now) &&
           now - first >= SAME_INTERRUPT_MS;
}

static void wake_workers(void)
{
    atomic_fetch_add(&handlers_waking, 1);
    struct pillion *stack = atomic_load(&stack_to_wake);
    for (unsigned i = 0; stack && pillion_worker(stack, i); i++)
        pillion_wake(pillion_worker(stack, i));
    atomic_fetch_sub(&handlers_waking, 1);
}

static void on_interrupt(int number)
{
    int saved_errno = errno;
    mtcp_sighandler_t handler = atomic_load(&program_handler);
    if (is_second_interrupt() || handler == SIG_DFL || atomic_load(&always_forces_exit)) {
        atomic_store(&exit_is_forced, true);
        pipes_wake_all();
    }
    atomic_fetch_add(&interrupt_count, 1);
    wake_workers();
    if (handler != SIG_DFL && handler != SIG_IGN)
        handler(number);
    errno = saved_errno;
}

static void do_nothing(int number)
{
    (void)number;
}

void signals_install(bool always_force_exit)
{
    atomic_store(&program_handler, SIG_DFL);
    atomic_store(&always_forces_exit, always_force_exit);
    atomic_store(&first_interrupt_ms, 0);
    atomic_store(&interrupt_count, 0);
    atomic_store(&exit_is_forced, false);
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, &earlier_action);

    /* mTCP takes SIGUSR1 for itself, so its programs survive one. */
    if (sigaction(SIGUSR1, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART},
                  NULL);
}

void signals_set_stack(struct pillion *stack)
{
    atomic_store(&stack_to_wake, stack);
    while (atomic_load(&handlers_waking) > 0)
        sched_yield();
}

void signals_restore(void)
{
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == on_interrupt)
        sigaction(SIGINT, &earlier_action, NULL);
}

PUBLIC mtcp_sighandler_t mtcp_register_signal(int signum, mtcp_sighandler_t handler)
{
    return signum == SIGINT ? atomic_exchange(&program_handler, handler) : signal(signum, handler);
}
