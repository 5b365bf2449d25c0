/* SPDX-License-Identifier: MIT */
/* Which addresses a listener takes, and what becomes of its port. */
#include "rig.h"

static void a_listener_takes_only_its_own_addresses(void **state)
{
    (void)state;
    assert_true(listen_on("0.0.0.0", 7001) >= 0);
    assert_true(peer_connect(rig.own_v4, 7001) >= 0);
    assert_int_equal(peer_connect(rig.own_v6, 7001), -ECONNREFUSED);

    assert_true(listen_on(rig.own_v6, 7002) >= 0);
    assert_true(peer_connect(rig.own_v6, 7002) >= 0);
    assert_int_equal(peer_connect(rig.own_v4, 7002), -ECONNREFUSED);
    assert_int_equal(counter("xdp_passed_other_address"), 2);
}

static void failures_name_their_cause(void **state)
{
    (void)state;
    assert_int_equal(listen_on(rig.own_v4, PORT), -EADDRINUSE);
    assert_non_null(strstr(rig.last_error, "port 7000 is in use"));
    assert_int_equal(listen_on("198.19.0.9", 7001), -EADDRNOTAVAIL);
    assert_non_null(strstr(rig.last_error, "198.19.0.9 is not an address of this host"));

    for (int count = 1; count < 256; count++)
        assert_true(listen_on("::", 0) >= 0);
    assert_int_equal(listen_on("::", 0), -ENOSPC);
    assert_non_null(strstr(rig.last_error, "256 listeners"));
    accept_from(peer_connect(rig.own_v4, PORT));
}

static void port_zero_picks_a_port_and_keeps_it_while_draining(void **state)
{
    (void)state;
    struct address bound;
    rig.listener = listen_on("0.0.0.0", 0);
    assert_int_equal(pillion_addresses(rig.worker, rig.listener, &bound.storage, NULL), 0);
    accept_from(peer_connect(rig.own_v4, ntohs(bound.v4.sin_port)));

    pillion_close(rig.worker, rig.listener);
    int rival = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(rival, &bound.any, sizeof(bound.v4)), -1);
    assert_int_equal(errno, EADDRINUSE);
    close(rival);
}

static void connections_outlive_their_listener_and_then_free_the_port(void **state)
{
    (void)state;
    struct pair pair = accept_from(peer_connect(rig.own_v4, PORT));
    assert_int_equal(pillion_close(rig.worker, rig.listener), 0);
    assert_int_equal(pillion_close(rig.worker, rig.listener), -EBADF);
    assert_int_equal(peer_connect(rig.own_v4, PORT), -ECONNREFUSED);
    assert_int_equal(local_connect("127.0.0.1", PORT), -ECONNREFUSED);
    socket_say(pair.socket, "still here");
    expect_text(pair.handle, "still here");
    assert_int_equal(counter("xdp_passed_other_port"), 0);

    socket_reset(pair.socket);
    await(rig.worker, pair.handle, PILLION_ERROR);
    assert_int_equal(peer_connect(rig.own_v4, PORT), -ECONNREFUSED);
    assert_int_equal(counter("xdp_passed_other_port"), 1);
}

static void a_new_listener_keeps_the_port_when_the_old_has_drained(void **state)
{
    (void)state;
    struct pair old = accept_from(peer_connect(rig.own_v4, PORT));
    pillion_close(rig.worker, rig.listener);
    rig.listener = listen_on("0.0.0.0", PORT);
    assert_true(rig.listener >= 0);

    socket_reset(old.socket);
    await(rig.worker, old.handle, PILLION_ERROR);
    accept_from(peer_connect(rig.own_v4, PORT));
    assert_int_equal(counter("kernel_connections"), 0);
}

int run_listener_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(failures_name_their_cause),
        RIG_TEST(a_listener_takes_only_its_own_addresses),
        RIG_TEST(port_zero_picks_a_port_and_keeps_it_while_draining),
        RIG_TEST(connections_outlive_their_listener_and_then_free_the_port),
        RIG_TEST(a_new_listener_keeps_the_port_when_the_old_has_drained),
    };
    return RUN_TESTS(tests, 4);
}
