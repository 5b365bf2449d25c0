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
    assert_int_equal(outcome_of("127.0.0.1", 80), ENETUNREACH);
    assert_int_equal(outcome_of(rig.own_v4, 80), ENETUNREACH);
    /* On the link, but nobody answers the kernel's ARP requests. */
    assert_int_equal(outcome_of("198.18.0.77", 80), EHOSTUNREACH);
    assert_true(counter("frames_held_for_neighbour") > 0);

    struct sockaddr_storage local = {.ss_family = AF_UNIX};
    assert_int_equal(pillion_connect(rig.worker, (void *)&local, sizeof(local)), -EAFNOSUPPORT);
    assert_int_equal(pillion_connect(rig.worker, (void *)&local, 2), -EINVAL);
}

static void local_ports_are_reserved_and_used_again(void **state)
{
    (void)state;
    struct address first;
    struct address later;
    int handle = connect_to(rig.worker, rig.peer_v4, 8001);
    pillion_addresses(rig.worker, handle, &first.storage, NULL);

    int rival = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(rival, &first.any, sizeof(first.v4)), -1);
    assert_int_equal(errno, EADDRINUSE);
    close(rival);

    await(rig.worker, handle, PILLION_ERROR);
    handle = connect_to(rig.worker, rig.peer_v4, 8001);
    pillion_addresses(rig.worker, handle, &later.storage, NULL);
    assert_int_equal(later.v4.sin_port, first.v4.sin_port);
    await(rig.worker, handle, PILLION_ERROR);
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
        RIG_TEST(local_ports_are_reserved_and_used_again),
        cmocka_unit_test_teardown(replies_reach_the_worker_that_connected, rig_tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
