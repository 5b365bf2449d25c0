/* SPDX-License-Identifier: MIT */
/* Programs that never call mtcp_epoll_wait. */
#include "fixture.h"

static void connect_and_greet(int port)
{
    socket_say(peer_connect(rig.own_v4, port), "hello");
}

static void accept_waits_for_a_client(void **state)
{
    (void)state;
    later(connect_and_greet, PORT);
    int id = mtcp_accept(ctx, listener, NULL, NULL);
    join_later();
    expect(id, "hello");
    mtcp_setsock_nonblock(ctx, listener);
    assert_fails(mtcp_accept(ctx, listener, NULL, NULL), EAGAIN);
}

static void a_blocking_call_leaves_the_registration_intact(void **state)
{
    (void)state;
    watch(listener, IN);
    expect_no_event();
    later(connect_and_greet, PORT);
    assert_true(mtcp_accept(ctx, listener, NULL, NULL) >= 0);
    join_later();
    expect_no_event();
    connect_and_greet(PORT);
    expect_event(listener, IN);
}

static void connect_waits_for_the_outcome(void **state)
{
    (void)state;
    int server;
    assert_fails(connect_peer(new_stream(), CLOSED_PORT), ECONNREFUSED);
    int id = new_stream();
    assert_int_equal(connect_peer(id, peer_server(&server)), 0);
    put(id, "x");
}

static void answer_and_close(int socket)
{
    socket_expect(socket, "question");
    socket_say(socket, "answer");
    usleep(50000);
    shutdown(socket, SHUT_WR);
}

static void read_waits_for_bytes_and_for_the_end(void **state)
{
    (void)state;
    struct link link = accept_blocking();
    later(answer_and_close, link.socket);
    assert_int_equal(mtcp_write(ctx, link.id, "", 0), 0);
    put(link.id, "question");
    expect(link.id, "answer");
    expect(link.id, "");
    join_later();
}

static void write_waits_until_all_is_queued(void **state)
{
    (void)state;
    struct link link = accept_blocking();
    later(take_pattern, link.socket);
    assert_int_equal(mtcp_write(ctx, link.id, pattern(), LARGE), LARGE);
    join_later();
}

static void a_reset_ends_a_blocked_read_or_write(void **state)
{
    (void)state;
    struct link link = accept_blocking();
    later(socket_reset, link.socket);
    expect(link.id, "");
    join_later();

    link = accept_blocking();
    later(socket_reset, link.socket);
    assert_in_range(mtcp_write(ctx, link.id, pattern(), LARGE), 1, LARGE - 1);
    join_later();
    assert_fails(mtcp_write(ctx, link.id, "x", 1), ENOTCONN);
}

static void polling_makes_progress(void **state)
{
    (void)state;
    struct link link = accept_link();
    later(take_pattern, link.socket);
    for (ssize_t sent = 0; sent < LARGE;) {
        ssize_t part = mtcp_write(ctx, link.id, pattern() + sent, LARGE - sent);
        assert_true(part > 0 || errno == EAGAIN);
        sent += part > 0 ? part : 0;
    }
    join_later();
}

int run_blocking_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(accept_waits_for_a_client),       CASE(a_blocking_call_leaves_the_registration_intact),
        CASE(connect_waits_for_the_outcome),   CASE(read_waits_for_bytes_and_for_the_end),
        CASE(write_waits_until_all_is_queued), CASE(a_reset_ends_a_blocked_read_or_write),
        CASE(polling_makes_progress),
    };
    return cmocka_run_group_tests(cases, start_library, stop_library);
}
