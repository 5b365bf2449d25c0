/* SPDX-License-Identifier: MIT */
/* What a connection does. It runs on our TCP and, over loopback, on Linux's as the oracle. */
#include "rig.h"

static bool use_kernel;

static struct pair open_pair(void)
{
    return accept_from(use_kernel ? local_connect("127.0.0.1", PORT)
                                  : peer_connect(rig.own_v4, PORT));
}

static void expect_reset(int socket)
{
    char byte;
    assert_int_equal(recv(socket, &byte, 1, 0), -1);
    assert_int_equal(errno, ECONNRESET);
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
    expect_text(pair.handle, "answer");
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
    assert_int_equal(pillion_receive(rig.worker, pair.handle, &byte, 1), -ECONNRESET);
    assert_int_equal(pillion_send(rig.worker, pair.handle, "x", 1), -ECONNRESET);
    assert_int_equal(pillion_close(rig.worker, pair.handle), 0);
}

static void closing_with_unread_bytes_resets(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    socket_say(pair.socket, "read and unread");
    expect_text(pair.handle, "read");
    pillion_close(rig.worker, pair.handle);
    expect_reset(pair.socket);
}

static void close_can_be_told_to_reset(void **state)
{
    (void)state;
    struct pair pair = open_pair();
    assert_int_equal(pillion_set_option(rig.worker, pair.handle, PILLION_OPTION_RESET_ON_CLOSE, 1),
                     0);
    pillion_close(rig.worker, pair.handle);
    expect_reset(pair.socket);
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

static void options_keep_their_limits(void **state)
{
    (void)state;
    int handle = open_pair().handle;
    for (int option = PILLION_OPTION_RECEIVE_BUFFER; option <= PILLION_OPTION_SEND_BUFFER;
         option++) {
        assert_int_equal(pillion_set_option(rig.worker, handle, option, 4095), -EINVAL);
        assert_int_equal(pillion_set_option(rig.worker, handle, option, INT32_MAX), -EINVAL);
        assert_int_equal(pillion_set_option(rig.worker, handle, option, 32768), 0);
        assert_int_equal(pillion_get_option(rig.worker, handle, option), 32768);
    }
    assert_int_equal(pillion_set_option(rig.worker, handle, PILLION_OPTION_ERROR, 1), -ENOPROTOOPT);
    assert_int_equal(pillion_get_option(rig.worker, handle, 99), -ENOPROTOOPT);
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
    assert_int_equal(counter("kernel_connections"), use_kernel);
}

int run_stream_tests(bool through_kernel)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(peeked_bytes_stay_until_consumed),
        RIG_TEST(only_committed_bytes_are_sent),
        RIG_TEST(each_direction_closes_on_its_own),
        RIG_TEST(a_reset_is_reported_by_every_call),
        RIG_TEST(closing_with_unread_bytes_resets),
        RIG_TEST(close_can_be_told_to_reset),
        RIG_TEST(a_full_buffer_turns_writable_and_close_delivers_it),
        RIG_TEST(options_keep_their_limits),
        RIG_TEST(both_ends_agree_on_the_addresses),
    };
    use_kernel = through_kernel;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
