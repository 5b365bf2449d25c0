/* SPDX-License-Identifier: MIT */
/* Connections that do not cross the device: over loopback, to our own address, or by another link.
 */
#include "rig.h"

#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static void talk(struct pair pair)
{
    socket_say(pair.socket, "question");
    expect_text(pair.handle, "question");
    say(pair.handle, "answer");
    socket_expect(pair.socket, "answer");
}

static void one_listener_serves_every_way_in(void **state)
{
    (void)state;
    const char *local[] = {"127.0.0.1", "::1", rig.own_v4, rig.own_v6};
    for (int i = 0; i < 4; i++)
        talk(accept_from(local_connect(local[i], PORT)));
    talk(accept_from(peer_connect(OTHER_OWN_V4, PORT)));
    talk(accept_from(peer_connect(rig.own_v4, PORT)));
    assert_int_equal(counter("kernel_connections"), 5 + rig.on_kernel);
}

static void a_listener_may_name_an_address_elsewhere(void **state)
{
    (void)state;
    rig.listener = listen_on("127.0.0.1", 7001);
    talk(accept_from(local_connect("127.0.0.1", 7001)));
    assert_int_equal(peer_connect(rig.own_v4, 7001), -ECONNREFUSED);

    rig.listener = listen_on(OTHER_OWN_V4, 7001);
    talk(accept_from(peer_connect(OTHER_OWN_V4, 7001)));
    rig.listener = listen_on(rig.own_v4, 7001);
    talk(accept_from(peer_connect(rig.own_v4, 7001)));
    assert_int_equal(counter("kernel_connections"), 2 + rig.on_kernel);
}

static void a_connection_goes_whichever_way_its_route_does(void **state)
{
    (void)state;
    const char *hosts[] = {"127.0.0.1", "::1", rig.own_v4, rig.own_v6, OTHER_PEER_V4};
    for (int i = 0; i < 5; i++) {
        int listener = i < 4 ? local_listen(hosts[i], 8000) : peer_listen(hosts[i], 8000);
        int handle = connect_to(rig.worker, hosts[i], 8000);
        assert_int_equal(await(rig.worker, handle, PILLION_WRITABLE), PILLION_WRITABLE);
        talk((struct pair){handle, socket_accept(listener)});

        handle = connect_to(rig.worker, hosts[i], 8001);
        assert_int_equal(await(rig.worker, handle, PILLION_WRITABLE | PILLION_DELIVERED),
                         PILLION_WRITABLE | PILLION_ERROR);
        assert_int_equal(get(handle, PILLION_OPTION_ERROR), ECONNREFUSED);
        assert_int_equal(pillion_send(rig.worker, handle, "x", 1), -ECONNREFUSED);
    }
    assert_int_equal(counter("kernel_connections"), 10);
}

static bool next_connection_is_linuxs(void)
{
    uint64_t before = counter("kernel_connections");
    assert_int_equal(pillion_close(rig.worker, connect_to(rig.worker, rig.peer_v4, 8000)), 0);
    return counter("kernel_connections") > before;
}

static void the_next_connection_follows_a_changed_route(void **state)
{
    (void)state;
    char command[100];
    assert_false(next_connection_is_linuxs());
    for (int is_added = 1; is_added >= 0; is_added--) {
        snprintf(command, sizeof(command), "ip route %s %s via " OTHER_PEER_V4,
                 is_added ? "add" : "delete", rig.peer_v4);
        assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c): the test's own text */
        EVENTUALLY(next_connection_is_linuxs() == is_added);
    }
}

static void a_link_local_address_goes_by_the_link_that_it_names(void **state)
{
    (void)state;
    struct address remote = address_of(OTHER_PEER_LINK_LOCAL, 8000);
    struct address named;
    remote.v6.sin6_scope_id = if_nametoindex(OTHER_DEVICE);
    int listener = peer_listen("::", 8000);
    int handle = pillion_connect(rig.worker, &remote.any, remote.length);
    talk((struct pair){handle, socket_accept(listener)});
    assert_int_equal(pillion_addresses(rig.worker, handle, NULL, &named.storage), 0);
    assert_memory_equal(&named.v6, &remote.v6, sizeof(remote.v6));
}

static void what_is_done_before_the_handshake_follows_it(void **state)
{
    (void)state;
    struct pillion_event event;
    void *room;
    int handles[3];
    int listeners[3];
    for (int i = 0; i < 3; i++) {
        listeners[i] = local_listen("127.0.0.1", 8000 + i);
        socket_deafen(listeners[i], true);
        handles[i] = connect_to(rig.worker, "127.0.0.1", 8000 + i);
        say(handles[i], "early ");
        assert_int_equal(pillion_reserve(rig.worker, handles[i], &room, 100), 100);
        memcpy(room, "bird", 5);
        assert_int_equal(pillion_commit(rig.worker, handles[i], 4), 0);
        assert_int_equal(get(handles[i], PILLION_OPTION_UNACKNOWLEDGED), 10);
    }
    assert_int_equal(pillion_shutdown(rig.worker, handles[1]), 0);
    assert_int_equal(pillion_close(rig.worker, handles[2]), 0);
    pillion_watch(rig.worker, handles[0], PILLION_WRITABLE, 0);
    pillion_watch(rig.worker, handles[1], PILLION_DELIVERED, 0);
    assert_int_equal(pillion_wait(rig.worker, &event, 1, 20000), 0);
    pillion_watch(rig.worker, handles[0], 0, 0);

    for (int i = 0; i < 3; i++)
        socket_deafen(listeners[i], false);
    for (int i = 0; i < 3; i++) {
        int accepted = socket_accept(listeners[i]);
        socket_expect(accepted, "early bird");
        assert_true(i == 0 || recv(accepted, &event, 1, 0) == 0);
    }
    assert_int_equal(await(rig.worker, handles[1], PILLION_DELIVERED), PILLION_DELIVERED);
    EVENTUALLY(counter("current_kernel_connections") == 2);
}

static void an_attempt_takes_the_outgoing_options_and_times_out(void **state)
{
    (void)state;
    socket_deafen(local_listen("127.0.0.1", 8000), true);
    set(PILLION_OUTGOING, PILLION_OPTION_USER_TIMEOUT, 200);
    int handle = connect_to(rig.worker, "127.0.0.1", 8000);
    assert_int_equal(await(rig.worker, handle, PILLION_WRITABLE), PILLION_WRITABLE | PILLION_ERROR);
    assert_int_equal(get(handle, PILLION_OPTION_ERROR), ETIMEDOUT);
}

static void the_connection_limit_holds_for_them_too(void **state)
{
    (void)state;
    struct pillion_options options = rig_options();
    struct pillion_event event;
    options.max_connections = 2;
    rig_open(&options);
    local_listen("127.0.0.1", 8000);
    struct pair first = accept_from(local_connect("127.0.0.1", PORT));
    assert_true(connect_to(rig.worker, "127.0.0.1", 8000) >= 0);

    assert_int_equal(connect_to(rig.worker, "127.0.0.1", 8000), -ENOBUFS);
    int late = local_connect("127.0.0.1", PORT);
    await(rig.worker, rig.listener, PILLION_READABLE);
    assert_int_equal(pillion_accept(rig.worker, rig.listener), -EAGAIN);
    socket_expect_reset(late);
    assert_int_equal(counter("kernel_connections_over_limit"), 2);
    pillion_wait(rig.worker, &event, 1, 20000);
    EVENTUALLY(strstr(rig.last_warning, "connection limit"));

    pillion_close(rig.worker, first.handle);
    talk(accept_from(local_connect("127.0.0.1", PORT)));
}

/* Until a commit has left bytes that Linux would not take. */
static size_t fill_in_place(int handle)
{
    size_t queued = 0;
    uint8_t *room;
    ssize_t size;
    while ((size = pillion_reserve(rig.worker, handle, (void **)&room, 30001)) > 0) {
        for (ssize_t i = 0; i < size; i++)
            room[i] = (uint8_t)(queued++ % 251);
        assert_int_equal(pillion_commit(rig.worker, handle, (size_t)size), 0);
    }
    assert_int_equal(size, -EAGAIN);
    return queued;
}

static void every_committed_byte_arrives_after_a_close(void **state)
{
    (void)state;
    static uint8_t block[1 << 16];
    struct pair pair = accept_from(local_connect("127.0.0.1", PORT));
    size_t queued = fill_in_place(pair.handle);
    pillion_close(rig.worker, pair.handle);

    size_t arrived = 0;
    ssize_t size;
    while ((size = recv(pair.socket, block, sizeof(block), 0)) > 0)
        for (ssize_t i = 0; i < size; i++)
            assert_true(block[i] == arrived++ % 251);
    assert_true(size == 0 && arrived == queued);
    EVENTUALLY(counter("current_kernel_connections") == 0);
}

static void a_closed_connection_that_still_delivers_resets_a_sender(void **state)
{
    (void)state;
    struct pair pair = accept_from(local_connect("127.0.0.1", PORT));
    fill_in_place(pair.handle);
    pillion_close(rig.worker, pair.handle);
    socket_say(pair.socket, "too late");
    assert_int_equal(poll(&(struct pollfd){.fd = pair.socket}, 1, PATIENCE_MS), 1);
    EVENTUALLY(counter("current_kernel_connections") == 0);
}

/* Such a read is short although more has arrived, and no edge follows. */
static void reading_goes_on_past_an_urgent_mark(void **state)
{
    (void)state;
    struct pair pair = accept_from(local_connect("127.0.0.1", PORT));
    char bytes[100];
    assert_int_equal(send(pair.socket, "before!", 7, MSG_OOB), 7);
    socket_say(pair.socket, "after");
    await(rig.worker, pair.handle, PILLION_READABLE);
    assert_int_equal(pillion_receive(rig.worker, pair.handle, bytes, sizeof(bytes)), 6);
    expect_text(pair.handle, "after");
}

int run_elsewhere_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(one_listener_serves_every_way_in),
        RIG_TEST(a_listener_may_name_an_address_elsewhere),
        RIG_TEST(a_connection_goes_whichever_way_its_route_does),
        RIG_TEST(the_next_connection_follows_a_changed_route),
        RIG_TEST(a_link_local_address_goes_by_the_link_that_it_names),
        RIG_TEST(what_is_done_before_the_handshake_follows_it),
        RIG_TEST(an_attempt_takes_the_outgoing_options_and_times_out),
        cmocka_unit_test_teardown(the_connection_limit_holds_for_them_too, rig_tear_down),
        RIG_TEST(every_committed_byte_arrives_after_a_close),
        RIG_TEST(a_closed_connection_that_still_delivers_resets_a_sender),
        RIG_TEST(reading_goes_on_past_an_urgent_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
