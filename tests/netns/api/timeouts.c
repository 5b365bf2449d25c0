/* SPDX-License-Identifier: MIT */
/* Peers that fall silent. Where it can, a case runs on our TCP and on Linux's side by side. */
#include "rig.h"

#include <poll.h>
#include <time.h>

enum {
    OURS,
    LINUX,
    BOTH
};

static void open_both(struct pair pairs[BOTH])
{
    pairs[OURS] = accept_from(peer_connect(rig.own_v4, PORT));
    pairs[LINUX] = accept_from(local_connect("127.0.0.1", PORT));
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The worker's timers count from its last look at the clock, which this puts after the result. */
static int64_t start_ms(void)
{
    struct pillion_event event;
    int64_t start = now_ms();
    assert_int_equal(pillion_wait(rig.worker, &event, 1, 0), 0);
    return start;
}

static void expect_time_out(int handle, int64_t earliest_ms)
{
    char byte;
    assert_int_equal(await(rig.worker, handle, PILLION_READABLE), PILLION_READABLE | PILLION_ERROR);
    assert_true(now_ms() >= earliest_ms);
    assert_int_equal(get(handle, PILLION_OPTION_ERROR), ETIMEDOUT);
    assert_int_equal(pillion_receive(rig.worker, handle, &byte, 1), -ETIMEDOUT);
}

static void keep_alive_ends_a_dead_connection_and_no_other(void **state)
{
    (void)state;
    struct pair live[BOTH];
    struct pair dead[BOTH];
    set(rig.listener, PILLION_OPTION_KEEPALIVE_IDLE, 1);
    set(rig.listener, PILLION_OPTION_KEEPALIVE_INTERVAL, 1);
    set(rig.listener, PILLION_OPTION_KEEPALIVE_PROBES, 2);
    set(rig.listener, PILLION_OPTION_KEEPALIVE, 1);
    open_both(live);
    int64_t start = start_ms();
    open_both(dead);

    for (int i = 0; i < BOTH; i++)
        socket_deafen(dead[i].socket, true);
    for (int i = 0; i < BOTH; i++)
        expect_time_out(dead[i].handle, start + 2900);
    /* Two for the dead one, and the live one has had at least one. */
    assert_true(counter("keepalive_probes") >= 3);
    assert_int_equal(counter("connections_timed_out"), 1);
    for (int i = 0; i < BOTH; i++) {
        socket_say(live[i].socket, "alive");
        expect_text(live[i].handle, "alive");
    }
}

static void the_user_time_out_ends_a_wait_for_an_ack(void **state)
{
    (void)state;
    struct pair pairs[BOTH];
    open_both(pairs);
    int64_t start = start_ms();
    for (int i = 0; i < BOTH; i++) {
        set(pairs[i].handle, PILLION_OPTION_USER_TIMEOUT, 400);
        socket_deafen(pairs[i].socket, true);
        say(pairs[i].handle, "anyone there?");
    }
    for (int i = 0; i < BOTH; i++)
        expect_time_out(pairs[i].handle, start + 390);
}

static void the_user_time_out_ends_an_attempt(void **state)
{
    (void)state;
    socket_deafen(peer_listen(rig.peer_v4, 8000), true);
    set(PILLION_OUTGOING, PILLION_OPTION_USER_TIMEOUT, 200);
    int64_t start = start_ms();
    expect_time_out(connect_to(rig.worker, rig.peer_v4, 8000), start + 190);
}

static void fill(int handle)
{
    static char block[1 << 16];
    struct pillion_event event;
    pillion_watch(rig.worker, handle, PILLION_WRITABLE, 0);
    while (pillion_wait(rig.worker, &event, 1, 50000) == 1)
        assert_true(pillion_send(rig.worker, handle, block, sizeof(block)) > 0);
    pillion_watch(rig.worker, handle, 0, 0);
}

static void lingering_does_not_block_and_ends_in_a_reset(void **state)
{
    (void)state;
    struct pair pairs[BOTH];
    open_both(pairs);
    for (int i = 0; i < BOTH; i++)
        fill(pairs[i].handle);

    /* If it blocked, the test would be killed long before this had passed. */
    set(pairs[LINUX].handle, PILLION_OPTION_LINGER, 3600);
    pillion_close(rig.worker, pairs[LINUX].handle);

    int64_t start = start_ms();
    struct pollfd peer = {.fd = pairs[OURS].socket};
    set(pairs[OURS].handle, PILLION_OPTION_LINGER, 1);
    pillion_close(rig.worker, pairs[OURS].handle);
    assert_int_equal(poll(&peer, 1, PATIENCE_MS), 1);
    assert_true(peer.revents & POLLERR && now_ms() >= start + 990);
    assert_int_equal(counter("current_connections"), 0);
}

int run_timeout_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_user_time_out_ends_a_wait_for_an_ack),
        RIG_TEST(the_user_time_out_ends_an_attempt),
        RIG_TEST(keep_alive_ends_a_dead_connection_and_no_other),
        RIG_TEST(lingering_does_not_block_and_ends_in_a_reset),
    };
    return RUN_TESTS(tests, 2);
}
