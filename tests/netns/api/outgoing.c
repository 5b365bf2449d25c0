/* SPDX-License-Identifier: MIT */
/* Connections that we open. */
#include "rig.h"

static void data_may_be_queued_before_the_handshake(void **state)
{
    (void)state;
    const char *hosts[] = {rig.peer_v4, rig.peer_v6};
    for (int i = 0; i < 2; i++) {
        int listener = peer_listen(hosts[i], 8000);
        int handle = connect_to(rig.worker, hosts[i], 8000);
        say(handle, "early");
        assert_int_equal(await(rig.worker, handle, PILLION_WRITABLE), PILLION_WRITABLE);
        int accepted = accept(listener, NULL, NULL);
        socket_expect(accepted, "early");
        socket_say(accepted, "late");
        expect_text(handle, "late");
        socket_reset(accepted);
        close(accepted);
    }
}

static int outcome_of(const char *host, uint16_t port)
{
    int handle = connect_to(rig.worker, host, port);
    if (handle < 0)
        return -handle;
    assert_int_equal(await(rig.worker, handle, PILLION_WRITABLE), PILLION_WRITABLE | PILLION_ERROR);
    return pillion_get_option(rig.worker, handle, PILLION_OPTION_ERROR);
}

static void each_failure_has_its_errno(void **state)
{
    (void)state;
    assert_int_equal(outcome_of(rig.peer_v4, 8001), ECONNREFUSED);
    assert_int_equal(outcome_of(rig.peer_v6, 8001), ECONNREFUSED);
    assert_int_equal(outcome_of(rig.peer_v4, 0), EINVAL);
    assert_int_equal(outcome_of("198.19.200.1", 80), ENETUNREACH);
    assert_int_equal(outcome_of("127.0.0.1", 80), ECONNREFUSED);
    assert_int_equal(outcome_of(rig.own_v4, 80), ECONNREFUSED);
    /* On the link, but nobody answers the kernel's ARP requests. */
    assert_int_equal(outcome_of("198.18.0.77", 80), EHOSTUNREACH);
    assert_true(rig.on_kernel || counter("frames_held_for_neighbour") > 0);

    struct sockaddr_storage local = {.ss_family = AF_UNIX};
    assert_int_equal(pillion_connect(rig.worker, (void *)&local, sizeof(local)), -EAFNOSUPPORT);
    assert_int_equal(pillion_connect(rig.worker, (void *)&local, 2), -EINVAL);
}

static void a_refusal_needs_no_retry_and_reads_once(void **state)
{
    (void)state;
    peer_listen(rig.peer_v4, 8000);
    /* The second attempt has the first one's number, and an error of its own. */
    for (int round = 0; round < 2; round++) {
        int refused = connect_to(rig.worker, rig.peer_v4, 8001);
        assert_int_equal(await(rig.worker, refused, PILLION_WRITABLE),
                         PILLION_WRITABLE | PILLION_ERROR);
        assert_int_equal(get(refused, PILLION_OPTION_ERROR), ECONNREFUSED);
        assert_int_equal(get(refused, PILLION_OPTION_ERROR), 0);
        assert_int_equal(pillion_send(rig.worker, refused, "x", 1), -ECONNREFUSED);
        pillion_close(rig.worker, refused);
    }
    assert_int_equal(counter("segments_sent"), rig.on_kernel ? 0 : 2);

    int accepted = connect_to(rig.worker, rig.peer_v4, 8000);
    assert_int_equal(await(rig.worker, accepted, PILLION_READABLE | PILLION_WRITABLE),
                     PILLION_WRITABLE);
    assert_int_equal(get(accepted, PILLION_OPTION_ERROR), 0);
}

static void an_attempt_is_not_writable_before_its_answer(void **state)
{
    (void)state;
    struct pillion_event event;
    socket_deafen(peer_listen(rig.peer_v4, 8000), true);
    int handle = connect_to(rig.worker, rig.peer_v4, 8000);
    pillion_watch(rig.worker, handle, PILLION_READABLE | PILLION_WRITABLE | PILLION_DELIVERED, 0);
    assert_int_equal(pillion_wait(rig.worker, &event, 1, 20000), 0);
    assert_int_equal(get(handle, PILLION_OPTION_ERROR), 0);
}

static void the_connection_limit_counts_both_directions(void **state)
{
    (void)state;
    struct pillion_options options = rig_options();
    options.max_connections = 2;
    rig_open(&options);
    peer_listen(rig.peer_v4, 8000);
    struct pair pair = accept_from(peer_connect(rig.own_v4, PORT));
    await(rig.worker, connect_to(rig.worker, rig.peer_v4, 8000), PILLION_WRITABLE);

    assert_int_equal(connect_to(rig.worker, rig.peer_v4, 8000), -ENOBUFS);
    assert_int_equal(peer_connect(rig.own_v4, PORT), -ECONNREFUSED);
    assert_int_equal(counter("connections_over_limit"), 2);
    set(pair.handle, PILLION_OPTION_LINGER, 0);
    pillion_close(rig.worker, pair.handle);
    assert_int_equal(await(rig.worker, connect_to(rig.worker, rig.peer_v4, 8000), PILLION_WRITABLE),
                     PILLION_WRITABLE);
}

static uint16_t port_of_an_attempt(void)
{
    int handle = connect_to(rig.worker, rig.peer_v4, 8001);
    uint16_t port = local_port_of(rig.worker, handle);
    pillion_close(rig.worker, handle);
    return port;
}

static void local_ports_are_reserved_and_used_in_turn(void **state)
{
    (void)state;
    static int uses[65536];
    socket_deafen(peer_listen(rig.peer_v4, 8001), true);
    for (int round = 1; round <= 2; round++)
        for (int i = 0; i < 1024; i++)
            assert_int_equal(++uses[port_of_an_attempt()], round);

    assert_false(port_is_free(port_of_an_attempt()));
}

static void every_free_port_of_the_range_is_used_and_no_other(void **state)
{
    (void)state;
    set_in_our_namespace("/proc/sys/net/ipv4/ip_local_port_range", "6990 7019");
    set_in_our_namespace("/proc/sys/net/ipv4/ip_local_reserved_ports", "6990,7010-7014");
    rig_set_up(state);
    peer_listen(rig.peer_v4, 8003);

    /* Of the 30, six are excluded, and the listener and the sink for strays have one each. */
    for (int i = 0; i < 22; i++) {
        struct address local;
        int handle = connect_to(rig.worker, rig.peer_v4, 8003);
        assert_int_equal(await(rig.worker, handle, PILLION_WRITABLE), PILLION_WRITABLE);
        pillion_addresses(rig.worker, handle, &local.storage, NULL);
        assert_in_range(ntohs(local.v4.sin_port), 6991, 7019);
        assert_not_in_range(ntohs(local.v4.sin_port), 7010, 7014);
    }
    assert_int_equal(connect_to(rig.worker, rig.peer_v4, 8003), -EADDRNOTAVAIL);
    await(rig.worker, connect_to(rig.worker, rig.peer_v4, 8001), PILLION_ERROR);
}

static void replies_reach_the_worker_that_connected(void **state)
{
    (void)state;
    struct pillion_options options = rig_options();
    options.workers = 3;
    rig_open(&options);
    peer_listen(rig.peer_v4, 8002);

    assert_null(pillion_worker(rig.stack, 3));
    for (unsigned i = 0; i < 30; i++) {
        struct pillion_worker *worker = pillion_worker(rig.stack, i % 3);
        int handle = connect_to(worker, rig.peer_v4, 8002);
        assert_int_equal(await(worker, handle, PILLION_WRITABLE), PILLION_WRITABLE);
    }
    assert_true(counter("segments_handed_over") >= 20);
    assert_int_equal(counter("current_connections"), 30);
}

int run_outgoing_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(data_may_be_queued_before_the_handshake),
        RIG_TEST(each_failure_has_its_errno),
        RIG_TEST(a_refusal_needs_no_retry_and_reads_once),
        RIG_TEST(an_attempt_is_not_writable_before_its_answer),
        cmocka_unit_test_teardown(the_connection_limit_counts_both_directions, rig_tear_down),
        RIG_TEST(local_ports_are_reserved_and_used_in_turn),
        cmocka_unit_test_teardown(replies_reach_the_worker_that_connected, rig_tear_down),
        cmocka_unit_test_teardown(every_free_port_of_the_range_is_used_and_no_other, rig_tear_down),
    };
    return RUN_TESTS(tests, 4);
}
