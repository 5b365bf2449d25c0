/* SPDX-License-Identifier: MIT */
/* tcp_timeout. */
#include "fixture.h"

enum {
    TIMEOUT_MS = 300,
    /* Where a pause of the test itself must not reach it. */
    LONG_TIMEOUT_MS = 1500
};

static void an_idle_connection_ends_with_an_error_event(void **state)
{
    (void)state;
    open_context((struct mtcp_conf){.tcp_timeout = TIMEOUT_MS});
    int64_t start = now_ms();
    struct link link = accept_link();
    watch(link.id, IN);
    expect_event(link.id, ERR);
    assert_true(now_ms() - start >= TIMEOUT_MS);
    assert_int_equal(socket_error(link.id), ETIMEDOUT);
    assert_int_equal(socket_error(link.id), ETIMEDOUT);
    assert_fails(mtcp_read(ctx, link.id, &(char){0}, 1), ENOTCONN);
    socket_expect_reset(link.socket);
    assert_int_equal(mtcp_close(ctx, link.id), 0);
    expect_no_event();
}

static void blocked_calls_time_out(void **state)
{
    (void)state;
    int server;
    open_context((struct mtcp_conf){.tcp_timeout = TIMEOUT_MS});
    assert_fails(mtcp_read(ctx, accept_blocking().id, &(char){0}, 1), ENOTCONN);
    uint16_t port = peer_server(&server);
    socket_deafen(server, true);
    assert_fails(connect_peer(new_stream(), port), ETIMEDOUT);
}

static void traffic_of_any_kind_keeps_a_connection(void **state)
{
    (void)state;
    static char taken[65536];
    open_context((struct mtcp_conf){.tcp_timeout = LONG_TIMEOUT_MS, .sndbuf_size = LARGE});
    struct link writing = accept_link();
    struct link unheard = accept_link();
    struct link draining = accept_link();
    assert_int_equal(mtcp_write(ctx, draining.id, pattern(), LARGE), LARGE);
    watch(writing.id, 0);
    watch(unheard.id, 0);
    watch(draining.id, 0);
    for (int64_t end = now_ms() + LONG_TIMEOUT_MS * 3 / 2; now_ms() < end;) {
        put(writing.id, "x");
        socket_say(unheard.socket, "x");
        assert_true(recv(draining.socket, taken, sizeof(taken), 0) > 0);
        expect_no_event();
    }
}

int run_timeout_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(an_idle_connection_ends_with_an_error_event),
        CASE(blocked_calls_time_out),
        CASE(traffic_of_any_kind_keeps_a_connection),
    };
    return cmocka_run_group_tests(cases, start_library, stop_library);
}
