/* SPDX-License-Identifier: MIT */
/* Each case starts the library afresh, since a forced exit lasts. */
#include "fixture.h"

#include <signal.h>
#include <stdatomic.h>

static pthread_t main_thread;
static atomic_int handled_on_main;
static atomic_int handled_elsewhere;
static struct mtcp_epoll_event event;

static void count_signal(int number)
{
    (void)number;
    atomic_fetch_add(pthread_self() == main_thread ? &handled_on_main : &handled_elsewhere, 1);
}

static void signal_this_thread(int number)
{
    EVENTUALLY(thread_sleeps(getpid()));
    raise(number);
}

static void signal_main_thread(int number)
{
    pthread_kill(main_thread, number);
}

static int start(void **state)
{
    main_thread = pthread_self();
    handled_on_main = handled_elsewhere = 0;
    return start_library(state) || set_up(state);
}

static int stop(void **state)
{
    return tear_down(state) || stop_library(state);
}

static void sigint_interrupts_one_wait_and_is_handled_on_its_own_thread(void **state)
{
    (void)state;
    assert_null(mtcp_register_signal(SIGINT, count_signal));
    assert_true(mtcp_register_signal(SIGINT, count_signal) == count_signal);
    later(signal_this_thread, SIGINT);
    assert_fails(mtcp_epoll_wait(ctx, epoll, &event, 1, -1), EINTR);
    /* As a program does that passes the signal on to each of its threads. */
    raise(SIGINT);
    join_later();
    assert_int_equal(handled_elsewhere, 1);
    assert_int_equal(handled_on_main, 1);

    assert_int_equal(mtcp_epoll_wait(ctx, epoll, &event, 1, 0), 0);
    assert_fails(mtcp_epoll_wait(ctx, epoll, &event, 1, -1), EINTR);
    expect_no_event();
    accept_link();
}

static void a_later_sigint_forces_the_exit(void **state)
{
    (void)state;
    mtcp_register_signal(SIGINT, count_signal);
    raise(SIGINT);
    sleep(1);
    later(signal_this_thread, SIGINT);
    assert_fails(mtcp_accept(ctx, listener, NULL, NULL), EINTR);
    join_later();
    assert_fails(mtcp_socket(ctx, AF_INET, SOCK_STREAM, 0), EPERM);
}

static void sigint_without_a_handler_forces_the_exit(void **state)
{
    (void)state;
    later(signal_main_thread, SIGINT);
    assert_fails(mtcp_epoll_wait(ctx, epoll, &event, 1, -1), EINTR);
    join_later();
    assert_fails(mtcp_epoll_wait(ctx, epoll, &event, 1, -1), EPERM);
    assert_fails(mtcp_close(ctx, listener), EPERM);
}

static void a_forced_exit_ends_a_read_of_a_pipe(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(mtcp_pipe(ctx, ends), 0);
    later(signal_this_thread, SIGINT);
    assert_fails(mtcp_read(ctx, ends[0], &(char){0}, 1), EINTR);
    join_later();
}

static void no_other_signal_interrupts_a_wait(void **state)
{
    (void)state;
    assert_true(mtcp_register_signal(SIGUSR2, count_signal) == SIG_DFL);
    raise(SIGUSR1);
    int64_t begun = now_ms();
    later(signal_main_thread, SIGUSR2);
    assert_int_equal(mtcp_epoll_wait(ctx, epoll, &event, 1, 300), 0);
    assert_true(now_ms() - begun >= 300);
    join_later();
    EVENTUALLY(handled_on_main == 1);
}

static void interrupt_and_listen(int socket)
{
    signal_this_thread(SIGINT);
    socket_deafen(socket, false);
}

static void sigint_is_not_swallowed_while_destroy_waits_for_a_peer(void **state)
{
    signal(SIGINT, count_signal);
    assert_int_equal(start(state), 0);
    struct link link = accept_link();
    socket_deafen(link.socket, true);
    put(link.id, "unheard");
    mtcp_destroy_context(ctx);
    ctx = NULL;
    later(interrupt_and_listen, link.socket);
    mtcp_destroy();
    join_later();
    signal(SIGINT, SIG_DFL);
    assert_int_equal(handled_elsewhere, 1);
}

#define SIGNAL_CASE(name) cmocka_unit_test_setup_teardown(name, start, stop)

int run_signal_cases(void)
{
    const struct CMUnitTest cases[] = {
        SIGNAL_CASE(sigint_interrupts_one_wait_and_is_handled_on_its_own_thread),
        SIGNAL_CASE(a_later_sigint_forces_the_exit),
        SIGNAL_CASE(sigint_without_a_handler_forces_the_exit),
        SIGNAL_CASE(a_forced_exit_ends_a_read_of_a_pipe),
        SIGNAL_CASE(no_other_signal_interrupts_a_wait),
        cmocka_unit_test_teardown(sigint_is_not_swallowed_while_destroy_waits_for_a_peer, stop),
    };
    return cmocka_run_group_tests(cases, NULL, NULL);
}
