/* SPDX-License-Identifier: MIT */
/* What a connection does. It runs on our TCP and, over loopback, on Linux's as the oracle. */
#include "rig.h"

#include <poll.h>

static bool use_kernel;

static int client(void)
{
    return use_kernel ? local_connect("127.0.0.1", PORT) : peer_connect(rig.own_v4, PORT);
}

static struct pair open_pair(void)
{
    return accept_from(client());
}

static int events_now(struct pillion_event *event)
{
    return pillion_wait(rig.worker, event, 1, 0);
}

static void level_repeats_and_edge_does_not(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    struct pillion_event event;

    pillion_watch(rig.worker, pair.handle, PILLION_WRITABLE, UINT64_MAX);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(events_now(&event), 1);
        assert_true(event.data == UINT64_MAX && event.events == PILLION_WRITABLE);
    }
    pillion_watch(rig.worker, pair.handle, PILLION_WRITABLE | PILLION_EDGE, 0);
    for (int i = 0; i < 3; i++)
        assert_int_equal(events_now(&event), i == 0);

    pillion_watch(rig.worker, pair.handle, PILLION_READABLE | PILLION_EDGE, 0);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(events_now(&event), 0);
        socket_say(pair.socket, "x");
        assert_int_equal(pillion_wait(rig.worker, &event, 1, PATIENCE_MS * 1000L), 1);
    }
    assert_int_equal(events_now(&event), 0);
    pillion_watch(rig.worker, pair.handle, PILLION_READABLE, 0);
    for (int i = 0; i < 3; i++)
        assert_int_equal(events_now(&event), 1);
}

static void old_events_do_not_reach_a_reused_number(void **state)
{
    (void)state;
    struct pair old = open_pair();
    struct pillion_event event;
    assert_true(client() >= 0);
    await(rig.worker, rig.listener, PILLION_READABLE);
    socket_say(old.socket, "x");
    pillion_watch(rig.worker, old.handle, PILLION_READABLE | PILLION_WRITABLE, 0);
    EVENTUALLY(events_now(&event) == 1 && event.events & PILLION_READABLE);

    pillion_close(rig.worker, old.handle);
    assert_int_equal(pillion_accept(rig.worker, rig.listener), old.handle);
    assert_int_equal(events_now(&event), 0);
    assert_int_equal(pillion_watch(rig.worker, old.handle, PILLION_READABLE, 0), 0);
    assert_int_equal(events_now(&event), 0);
}

/* Not even as a second edge of something that holds for the new connection. */
static void the_end_of_a_closed_connection_does_not_reach_its_number(void **state)
{
    (void)state;
    struct pair old = open_pair();
    struct pillion_event event;
    char byte;
    assert_true(client() >= 0);
    await(rig.worker, rig.listener, PILLION_READABLE);
    pillion_close(rig.worker, old.handle);
    assert_int_equal(pillion_accept(rig.worker, rig.listener), old.handle);
    pillion_watch(rig.worker, old.handle, PILLION_WRITABLE | PILLION_EDGE, 0);
    assert_int_equal(events_now(&event), 1);

    assert_int_equal(recv(old.socket, &byte, 1, 0), 0);
    socket_reset(old.socket);
    assert_int_equal(pillion_wait(rig.worker, &event, 1, 20000), 0);
}

static void peeked_bytes_stay_until_consumed(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    const void *data;
    assert_int_equal(pillion_peek(rig.worker, pair.handle, &data), -EAGAIN);
    socket_say(pair.socket, "abcdef");
    await(rig.worker, pair.handle, PILLION_READABLE);

    assert_int_equal(pillion_peek(rig.worker, pair.handle, &data), 6);
    assert_memory_equal(data, "abcdef", 6);
    assert_int_equal(pillion_consume(rig.worker, pair.handle, 7), -EINVAL);
    assert_int_equal(pillion_consume(rig.worker, pair.handle, 2), 0);
    assert_int_equal(pillion_peek(rig.worker, pair.handle, &data), 4);
    assert_memory_equal(data, "cdef", 4);
    expect_text(pair.handle, "cdef");
}

/* The peek empties Linux's socket before epoll has spoken, and then epoll has nothing to say. */
static void bytes_that_a_peek_found_first_are_reported(void **state)
{
    (void)state;
    static char block[1 << 16];
    struct pair pair = open_pair();
    struct pillion_event event;
    const void *data;
    set(pair.handle, PILLION_OPTION_SEND_BUFFER, 4096);
    pillion_watch(rig.worker, pair.handle, PILLION_WRITABLE, 0);
    while (pillion_wait(rig.worker, &event, 1, 50000) == 1)
        pillion_send(rig.worker, pair.handle, block, sizeof(block));
    pillion_watch(rig.worker, pair.handle, PILLION_READABLE, 0);
    assert_int_equal(events_now(&event), 0);

    socket_say(pair.socket, "x");
    EVENTUALLY(pillion_peek(rig.worker, pair.handle, &data) == 1);
    assert_int_equal(events_now(&event), 1);
}

static void unread_bytes_are_counted_however_they_are_read(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    const void *data;
    char bytes[10];
    socket_say(pair.socket, "abcdef");
    EVENTUALLY(get(pair.handle, PILLION_OPTION_UNREAD) == 6);
    assert_int_equal(pillion_peek(rig.worker, pair.handle, &data), 6);
    assert_int_equal(pillion_consume(rig.worker, pair.handle, 1), 0);
    socket_say(pair.socket, "ghijkl");
    shutdown(pair.socket, SHUT_WR);
    EVENTUALLY(get(pair.handle, PILLION_OPTION_UNREAD) == 11);

    assert_int_equal(pillion_consume(rig.worker, pair.handle, 7), 0);
    assert_int_equal(get(pair.handle, PILLION_OPTION_UNREAD), 4);
    assert_true(pillion_peek(rig.worker, pair.handle, &data) > 0);
    assert_int_equal(pillion_receive(rig.worker, pair.handle, bytes, sizeof(bytes)), 4);
    assert_memory_equal(bytes, "ijkl", 4);
    await(rig.worker, pair.handle, PILLION_READABLE);
    assert_int_equal(get(pair.handle, PILLION_OPTION_UNREAD), 0);
}

static void readability_ends_with_the_last_byte_and_no_sooner(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    struct pillion_event event;
    char bytes[10];
    for (size_t last = 2; last <= sizeof(bytes); last += 8) {
        socket_say(pair.socket, "abcd");
        await(rig.worker, pair.handle, PILLION_READABLE);
        pillion_watch(rig.worker, pair.handle, PILLION_READABLE, 0);
        assert_int_equal(pillion_receive(rig.worker, pair.handle, bytes, 2), 2);
        assert_int_equal(events_now(&event), 1);
        assert_int_equal(pillion_receive(rig.worker, pair.handle, bytes, last), 2);
        assert_int_equal(events_now(&event), 0);
    }
}

static void only_committed_bytes_are_sent(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    void *room;
    assert_int_equal(pillion_commit(rig.worker, pair.handle, 0), -EINVAL);
    say(pair.handle, "one ");
    assert_int_equal(pillion_reserve(rig.worker, pair.handle, &room, 100), 100);
    memcpy(room, "two and more", 13);
    assert_int_equal(pillion_send(rig.worker, pair.handle, "x", 1), -EBUSY);
    assert_int_equal(pillion_commit(rig.worker, pair.handle, 101), -EINVAL);
    assert_int_equal(pillion_commit(rig.worker, pair.handle, 4), 0);
    assert_int_equal(pillion_reserve(rig.worker, pair.handle, &room, 100), 100);
    assert_int_equal(pillion_commit(rig.worker, pair.handle, 0), 0);
    say(pair.handle, "three");
    socket_expect(pair.socket, "one two three");
}

static void each_direction_closes_on_its_own(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    char byte;
    say(pair.handle, "question");
    assert_int_equal(pillion_shutdown(rig.worker, pair.handle), 0);
    assert_int_equal(pillion_shutdown(rig.worker, pair.handle), 0);
    assert_int_equal(pillion_send(rig.worker, pair.handle, "x", 1), -EPIPE);
    socket_expect(pair.socket, "question");
    assert_int_equal(recv(pair.socket, &byte, 1, 0), 0);

    socket_say(pair.socket, "answer");
    shutdown(pair.socket, SHUT_WR);
    /* The end came with the bytes, so no edge follows this short read. */
    char bytes[100];
    EVENTUALLY(get(pair.handle, PILLION_OPTION_UNREAD) == 6);
    await(rig.worker, pair.handle, PILLION_READABLE);
    assert_int_equal(pillion_receive(rig.worker, pair.handle, bytes, sizeof(bytes)), 6);
    assert_memory_equal(bytes, "answer", 6);
    assert_int_equal(await(rig.worker, pair.handle, PILLION_READABLE), PILLION_READABLE);
    assert_int_equal(pillion_receive(rig.worker, pair.handle, &byte, 1), 0);
}

static void a_reset_is_reported_by_every_call(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    char byte;
    assert_int_equal(pillion_get_option(rig.worker, pair.handle, PILLION_OPTION_ERROR), 0);
    socket_reset(pair.socket);
    assert_int_equal(await(rig.worker, pair.handle, PILLION_ERROR), PILLION_ERROR);
    assert_int_equal(pillion_get_option(rig.worker, pair.handle, PILLION_OPTION_ERROR), ECONNRESET);
    assert_int_equal(get(pair.handle, PILLION_OPTION_ERROR), 0);
    assert_int_equal(pillion_receive(rig.worker, pair.handle, &byte, 1), -ECONNRESET);
    assert_int_equal(pillion_send(rig.worker, pair.handle, "x", 1), -ECONNRESET);
    assert_int_equal(pillion_shutdown(rig.worker, pair.handle), -ECONNRESET);
    assert_int_equal(await(rig.worker, pair.handle, PILLION_DELIVERED), PILLION_ERROR);
    assert_int_equal(pillion_close(rig.worker, pair.handle), 0);
}

static void closing_with_unread_bytes_resets(void **state)
{
    (void)state;
    char bytes[100] = "";
    const void *data;
    for (int in_place = 0; in_place < 2; in_place++) {
        struct pair pair = open_pair();
        assert_int_equal(send(pair.socket, bytes, sizeof(bytes), 0), sizeof(bytes));
        await(rig.worker, pair.handle, PILLION_READABLE);
        if (in_place) {
            assert_int_equal(pillion_peek(rig.worker, pair.handle, &data), sizeof(bytes));
            assert_int_equal(pillion_consume(rig.worker, pair.handle, 10), 0);
        } else {
            assert_int_equal(pillion_receive(rig.worker, pair.handle, bytes, 10), 10);
        }
        pillion_close(rig.worker, pair.handle);
        socket_expect_reset(pair.socket);
    }
}

static void bytes_after_the_close_draw_a_reset(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    char byte;
    pillion_close(rig.worker, pair.handle);
    assert_int_equal(recv(pair.socket, &byte, 1, 0), 0);
    socket_say(pair.socket, "too late");

    struct pollfd peer = {.fd = pair.socket};
    assert_int_equal(poll(&peer, 1, PATIENCE_MS), 1);
    assert_true(peer.revents & POLLERR);
}

static void with_no_time_to_linger_close_resets(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    set(pair.handle, PILLION_OPTION_LINGER, 0);
    pillion_close(rig.worker, pair.handle);
    socket_expect_reset(pair.socket);
}

static void delivery_is_reported_once_the_peer_has_acknowledged_the_end(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    struct pillion_event event;
    pillion_watch(rig.worker, pair.handle, PILLION_DELIVERED, 0);
    say(pair.handle, "all of it");
    EVENTUALLY(events_now(&event) == 0 && get(pair.handle, PILLION_OPTION_UNACKNOWLEDGED) == 0);

    socket_deafen(pair.socket, true);
    pillion_shutdown(rig.worker, pair.handle);
    assert_int_equal(pillion_wait(rig.worker, &event, 1, 20000), 0);
    socket_deafen(pair.socket, false);
    assert_int_equal(pillion_wait(rig.worker, &event, 1, PATIENCE_MS * 1000L), 1);
    assert_int_equal(event.events, PILLION_DELIVERED);

    /* It outlasts the connection. */
    socket_expect(pair.socket, "all of it");
    shutdown(pair.socket, SHUT_WR);
    assert_int_equal(await(rig.worker, pair.handle, PILLION_READABLE), PILLION_READABLE);
    assert_int_equal(await(rig.worker, pair.handle, PILLION_DELIVERED), PILLION_DELIVERED);
}

static void a_full_buffer_turns_writable_and_close_delivers_it(void **state)
{
    (void)state;
    static char block[1 << 16];
    struct pair pair = open_pair();
    struct pillion_event event;
    size_t queued = 0;
    ssize_t size;

    pillion_watch(rig.worker, pair.handle, PILLION_WRITABLE, 0);
    while (pillion_wait(rig.worker, &event, 1, 100000) == 1)
        while ((size = pillion_send(rig.worker, pair.handle, block, sizeof(block))) > 0)
            queued += (size_t)size;
    assert_true(pillion_get_option(rig.worker, pair.handle, PILLION_OPTION_UNACKNOWLEDGED) > 0);

    size_t arrived = 0;
    for (int tries = 0; pillion_wait(rig.worker, &event, 1, 1000) == 0; tries++) {
        assert_in_range(tries, 0, PATIENCE_MS);
        size = recv(pair.socket, block, sizeof(block), MSG_DONTWAIT);
        arrived += size > 0 ? (size_t)size : 0;
    }
    pillion_close(rig.worker, pair.handle);
    while ((size = recv(pair.socket, block, sizeof(block), 0)) > 0)
        arrived += (size_t)size;
    assert_int_equal(size, 0);
    assert_int_equal(arrived, queued);
}

static void a_shutdown_ends_the_wait_for_room(void **state)
{
    (void)state;
    static char block[1 << 16];
    struct pair pair = open_pair();
    struct pillion_event event;
    socket_deafen(pair.socket, true);
    while (pillion_send(rig.worker, pair.handle, block, sizeof(block)) > 0)
        continue;
    pillion_watch(rig.worker, pair.handle, PILLION_WRITABLE, 0);
    assert_int_equal(events_now(&event), 0);
    pillion_shutdown(rig.worker, pair.handle);
    assert_int_equal(events_now(&event), 1);
}

static void both_ends_agree_on_the_addresses(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    struct address ours[2];
    struct address theirs[2] = {{.length = sizeof(struct sockaddr_in)}};
    assert_int_equal(pillion_addresses(rig.worker, pair.handle, &ours[0].storage, &ours[1].storage),
                     0);
    getpeername(pair.socket, &theirs[0].any, &theirs[0].length);
    getsockname(pair.socket, &theirs[1].any, &theirs[0].length);
    assert_memory_equal(&ours[0].v4, &theirs[0].v4, sizeof(struct sockaddr_in));
    assert_memory_equal(&ours[1].v4, &theirs[1].v4, sizeof(struct sockaddr_in));
    assert_int_equal(counter("kernel_connections"), use_kernel || rig.on_kernel);
}

int run_stream_tests(bool through_kernel)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(level_repeats_and_edge_does_not),
        RIG_TEST(old_events_do_not_reach_a_reused_number),
        RIG_TEST(the_end_of_a_closed_connection_does_not_reach_its_number),
        RIG_TEST(peeked_bytes_stay_until_consumed),
        RIG_TEST(bytes_that_a_peek_found_first_are_reported),
        RIG_TEST(unread_bytes_are_counted_however_they_are_read),
        RIG_TEST(readability_ends_with_the_last_byte_and_no_sooner),
        RIG_TEST(only_committed_bytes_are_sent),
        RIG_TEST(each_direction_closes_on_its_own),
        RIG_TEST(a_reset_is_reported_by_every_call),
        RIG_TEST(closing_with_unread_bytes_resets),
        RIG_TEST(bytes_after_the_close_draw_a_reset),
        RIG_TEST(with_no_time_to_linger_close_resets),
        RIG_TEST(delivery_is_reported_once_the_peer_has_acknowledged_the_end),
        RIG_TEST(a_full_buffer_turns_writable_and_close_delivers_it),
        RIG_TEST(a_shutdown_ends_the_wait_for_room),
        RIG_TEST(both_ends_agree_on_the_addresses),
    };
    use_kernel = through_kernel;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
