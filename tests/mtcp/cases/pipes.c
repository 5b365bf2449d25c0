/* SPDX-License-Identifier: MIT */
#include "fixture.h"

#include <stdatomic.h>

enum {
    PIPE_SIZE = 10240
};

static int ends[2];

static void open_pipe(bool blocking)
{
    assert_int_equal(mtcp_pipe(ctx, ends), 0);
    for (int i = 0; i < 2 && !blocking; i++)
        mtcp_setsock_nonblock(ctx, ends[i]);
}

static void either_end_writes_to_one_buffer(void **state)
{
    (void)state;
    char got[PIPE_SIZE];
    open_pipe(false);
    assert_fails(mtcp_read(ctx, ends[0], got, 1), EAGAIN);
    put(ends[0], "there");
    assert_int_equal(mtcp_recv(ctx, ends[1], got, sizeof(got), MSG_PEEK), 5);
    expect(ends[1], "there");

    assert_int_equal(mtcp_write(ctx, ends[1], pattern(), LARGE), PIPE_SIZE);
    assert_fails(mtcp_write(ctx, ends[0], "x", 1), EAGAIN);
    assert_int_equal(mtcp_read(ctx, ends[0], got, 100), 100);
    assert_int_equal(mtcp_write(ctx, ends[1], pattern() + PIPE_SIZE, 200), 100);
    assert_int_equal(mtcp_read(ctx, ends[0], got, sizeof(got)), PIPE_SIZE);
    assert_memory_equal(got, pattern() + 100, PIPE_SIZE);
    assert_fails(mtcp_writev(ctx, ends[1], &(struct iovec){got, 1}, 1), ENOTSOCK);
}

static void the_other_end_outlives_a_close(void **state)
{
    (void)state;
    open_pipe(true);
    put(ends[1], "last");
    assert_int_equal(mtcp_close(ctx, ends[1]), 0);
    watch(ends[0], IN | EDGE);
    expect_event(ends[0], IN);
    expect(ends[0], "last");
    expect_event(ends[0], IN);
    expect(ends[0], "");
    assert_fails(mtcp_write(ctx, ends[0], "x", 1), EPIPE);
    assert_int_equal(mtcp_close(ctx, ends[0]), 0);
    expect_no_event();
}

static void events_come_by_level_or_by_edge(void **state)
{
    (void)state;
    open_pipe(false);
    watch(ends[0], IN);
    watch(ends[1], IN);
    expect_no_event();
    assert_int_equal(mtcp_write(ctx, ends[1], pattern(), LARGE), PIPE_SIZE);
    expect_event(ends[0], IN);
    expect_event(ends[0], IN);
    assert_int_equal(control(epoll, MOD, ends[0], IN | EDGE), 0);
    assert_int_equal(control(epoll, MOD, ends[1], OUT | EDGE), 0);
    expect_event(ends[0], IN);
    expect_no_event();
    assert_int_equal(mtcp_read(ctx, ends[0], &(char){0}, 1), 1);
    expect_event(ends[1], OUT);
    expect_no_event();
}

static void a_ready_pipe_starves_no_connection(void **state)
{
    (void)state;
    struct mtcp_epoll_event event = {0};
    struct link link = accept_link();
    open_pipe(false);
    watch(ends[1], OUT);
    watch(link.id, IN);
    socket_say(link.socket, "x");
    EVENTUALLY(mtcp_epoll_wait(ctx, epoll, &event, 1, 0) == 1 && event.data.sockid == link.id);
}

static void write_much(int end)
{
    assert_int_equal(mtcp_write(ctx, end, pattern(), 1 << 20), 1 << 20);
}

static void another_thread_wakes_a_wait_or_a_read(void **state)
{
    (void)state;
    char got[3000];
    for (int waits = 0; waits < 2; waits++) {
        open_pipe(true);
        if (waits)
            watch(ends[0], IN);
        later(write_much, ends[1]);
        for (ssize_t at = 0; at < 1 << 20;) {
            if (waits)
                expect_event(ends[0], IN);
            ssize_t part = mtcp_read(ctx, ends[0], got, sizeof(got));
            assert_true(part > 0 && memcmp(got, pattern() + at, part) == 0);
            at += part;
        }
        join_later();
    }
}

static atomic_int reader;

static void *read_in_vain(void *error)
{
    reader = gettid();
    *(int *)error = mtcp_read(ctx, ends[0], &(char){0}, 1) < 0 ? errno : 0;
    return NULL;
}

static void the_contexts_end_releases_a_blocked_thread(void **state)
{
    (void)state;
    pthread_t thread;
    int error = 0;
    open_pipe(true);
    assert_int_equal(pthread_create(&thread, NULL, read_in_vain, &error), 0);
    EVENTUALLY(reader && thread_sleeps(reader));
    open_context((struct mtcp_conf){0});
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(error, EBADF);
}

static void a_pipe_needs_two_ids(void **state)
{
    (void)state;
    open_context((struct mtcp_conf){.max_concurrency = 3});
    assert_fails(mtcp_pipe(ctx, ends), ENFILE);
    assert_int_equal(new_stream(), 2);
}

int run_pipe_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(either_end_writes_to_one_buffer),
        CASE(the_other_end_outlives_a_close),
        CASE(events_come_by_level_or_by_edge),
        CASE(a_ready_pipe_starves_no_connection),
        CASE(another_thread_wakes_a_wait_or_a_read),
        CASE(the_contexts_end_releases_a_blocked_thread),
        CASE(a_pipe_needs_two_ids),
    };
    return cmocka_run_group_tests(cases, start_library, stop_library);
}
