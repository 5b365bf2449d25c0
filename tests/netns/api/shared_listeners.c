/* SPDX-License-Identifier: MIT */
/* Workers that listen on one port, each in its own time. */
#include "rig.h"

#include <pthread.h>

enum {
    WORKERS = 3,
    SHARED = 7001,
    /* By chance, some worker gets none about once in 10^10 runs. */
    CLIENTS = 60,
};

static int set_up(void **state)
{
    (void)state;
    struct pillion_options options = rig_options();
    options.workers = WORKERS;
    rig_open(&options);
    return 0;
}

static struct pillion_worker *worker(unsigned index)
{
    return pillion_worker(rig.stack, index);
}

static int join(unsigned index)
{
    struct address address = address_of("0.0.0.0", SHARED);
    return pillion_listen_on(worker(index), &address.any, address.length, 0);
}

/* The index of the worker that gets the client. */
static unsigned accept_anywhere(int listener, int *handle)
{
    struct pillion_event event;
    for (unsigned turn = 0; turn < PATIENCE_MS; turn++) {
        pillion_wait(worker(turn % WORKERS), &event, 1, turn < WORKERS ? 0 : 1000);
        *handle = pillion_accept(worker(turn % WORKERS), listener);
        if (*handle >= 0)
            return turn % WORKERS;
    }
    fail_msg("no worker has the client");
    return 0;
}

/* A bit for each worker that gets some, and bit WORKERS if some are refused. */
static unsigned who_gets_clients(int listener)
{
    unsigned getters = 0;
    int handle;
    for (int i = 0; i < CLIENTS; i++) {
        int client = peer_connect(rig.own_v4, SHARED);
        assert_true(client >= 0 || client == -ECONNREFUSED);
        getters |= 1U << (client < 0 ? WORKERS : accept_anywhere(listener, &handle));
    }
    return getters;
}

static void workers_join_and_leave_one_by_one(void **state)
{
    (void)state;
    /* Linux gives every client to a socket that listens. */
    unsigned refusals = rig.on_kernel ? 0 : 1 << WORKERS;
    int listener = join(1);
    assert_true(listener >= 0);
    assert_int_equal(join(1), -EADDRINUSE);
    assert_int_equal(listen_on("0.0.0.0", SHARED), -EADDRINUSE);
    assert_int_equal(pillion_accept(worker(0), listener), -EBADF);
    assert_int_equal(who_gets_clients(listener), 2 | refusals);

    assert_int_equal(join(0), listener);
    assert_int_equal(join(2), listener);
    assert_int_equal(who_gets_clients(listener), 7);
    pillion_close(worker(1), listener);
    assert_int_equal(who_gets_clients(listener), 5 | refusals);
    assert_int_equal(join(1), listener);
    assert_int_equal(who_gets_clients(listener), 7);
}

static void a_local_client_reaches_the_worker_that_listens(void **state)
{
    (void)state;
    for (unsigned index = 0; index < WORKERS; index++) {
        int listener = join(index);
        for (int i = 0; i < 4; i++) {
            assert_true(local_connect("127.0.0.1", SHARED) >= 0);
            await(worker(index), listener, PILLION_READABLE);
            assert_true(pillion_accept(worker(index), listener) >= 0);
        }
        pillion_close(worker(index), listener);
        assert_int_equal(local_connect("127.0.0.1", SHARED), -ECONNREFUSED);
    }
}

static void listening_again_keeps_the_connections_and_takes_no_new_number(void **state)
{
    (void)state;
    int handle;
    int listener = listen_on("0.0.0.0", SHARED);
    int client = peer_connect(rig.own_v4, SHARED);
    rig.worker = worker(accept_anywhere(listener, &handle));
    set(listener, PILLION_OPTION_HOP_LIMIT, 9);

    for (int round = 0; round < 300; round++) {
        for (unsigned i = 0; i < WORKERS; i++)
            assert_int_equal(pillion_close(worker(i), listener), 0);
        for (unsigned i = 0; i < WORKERS; i++)
            assert_int_equal(join(i), listener);
    }
    assert_int_equal(get(listener, PILLION_OPTION_HOP_LIMIT), 64);
    socket_say(client, "still here");
    expect_text(handle, "still here");
    assert_int_equal(who_gets_clients(listener), 7);
}

struct joiner {
    pthread_t thread;
    unsigned index;
    int result;
};

static void *come_and_go(void *argument)
{
    struct joiner *joiner = argument;
    joiner->result = join(joiner->index);
    for (int round = 0; round < 500 && joiner->result >= 0; round++) {
        pillion_close(worker(joiner->index), joiner->result);
        joiner->result = join(joiner->index);
    }
    return NULL;
}

static void threads_may_join_and_leave_at_once(void **state)
{
    (void)state;
    struct joiner joiners[WORKERS];
    for (unsigned i = 0; i < WORKERS; i++) {
        joiners[i].index = i;
        pthread_create(&joiners[i].thread, NULL, come_and_go, &joiners[i]);
    }
    for (unsigned i = 0; i < WORKERS; i++)
        pthread_join(joiners[i].thread, NULL);
    for (unsigned i = 0; i < WORKERS; i++)
        assert_true(joiners[i].result >= 0 && joiners[i].result == joiners[0].result);
    assert_int_equal(who_gets_clients(joiners[0].result), 7);
    assert_true(local_connect("127.0.0.1", SHARED) >= 0);
}

static void another_program_cannot_join(void **state)
{
    (void)state;
    struct pillion *other;
    struct address address = address_of("::", PORT);
    struct pillion_options options = {sizeof(options), .io = PILLION_IO_KERNEL, .workers = 2};
    assert_int_equal(pillion_open(&options, &other), 0);
    assert_int_equal(pillion_listen(other, &address.any, address.length, 0), -EADDRINUSE);
    pillion_stop(other, 0);
}

int run_shared_listener_tests(void)
{
#define SHARED_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)
    const struct CMUnitTest tests[] = {
        SHARED_TEST(workers_join_and_leave_one_by_one),
        SHARED_TEST(a_local_client_reaches_the_worker_that_listens),
        SHARED_TEST(listening_again_keeps_the_connections_and_takes_no_new_number),
        SHARED_TEST(threads_may_join_and_leave_at_once),
        SHARED_TEST(another_program_cannot_join),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
