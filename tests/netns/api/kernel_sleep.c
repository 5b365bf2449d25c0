/* SPDX-License-Identifier: MIT */
/* With PILLION_IO_KERNEL, a sleep fetches the events, and does so without the worker's lock. */
#include "rig.h"

#include <pthread.h>

enum {
    ROUNDS = 200
};

static void *ask_slowly(void *socket)
{
    char byte = 'x';
    for (int i = 0; i < ROUNDS; i++) {
        usleep(200);
        send(*(int *)socket, &byte, 1, 0);
        recv(*(int *)socket, &byte, 1, 0);
    }
    return NULL;
}

/* test_api.py counts its system calls. */
static void requests_come_one_by_one(void **state)
{
    (void)state;
    struct pair pair = accept_from(local_connect("127.0.0.1", PORT));
    struct pillion_event event;
    pthread_t client;
    char bytes[10];
    pillion_watch(rig.worker, pair.handle, PILLION_READABLE, 0);
    pthread_create(&client, NULL, ask_slowly, &pair.socket);
    for (int i = 0; i < ROUNDS; i++) {
        assert_int_equal(pillion_wait(rig.worker, &event, 1, PATIENCE_MS * 1000L), 1);
        assert_int_equal(pillion_receive(rig.worker, pair.handle, bytes, sizeof(bytes)), 1);
        say(pair.handle, "y");
    }
    pthread_join(client, NULL);
}

static void *wait_without_limit(void *result)
{
    *(int *)result = pillion_wait(rig.worker, &(struct pillion_event){0}, 1, -1);
    return NULL;
}

/* The refusal wakes the sleeper, which then races the close for the lock. */
static void the_event_of_a_closed_connection_does_not_reach_the_next(void **state)
{
    (void)state;
    pthread_t waiter;
    int result = -1;
    socket_deafen(local_listen("127.0.0.1", 8000), true);
    uint64_t memory = counter("current_memory_bytes");
    pthread_create(&waiter, NULL, wait_without_limit, &result);
    for (int i = 0; i < 5 * ROUNDS; i++) {
        pillion_close(rig.worker, connect_to(rig.worker, "127.0.0.1", 8001));
        int unanswered = connect_to(rig.worker, "127.0.0.1", 8000);
        pillion_watch(rig.worker, unanswered, PILLION_WRITABLE, 0);
        usleep(20);
        pillion_close(rig.worker, unanswered);
    }
    EVENTUALLY(counter("current_memory_bytes") == memory);
    pillion_wake(rig.worker);
    pthread_join(waiter, NULL);
    assert_int_equal(result, 0);
}

int run_kernel_sleep_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_event_of_a_closed_connection_does_not_reach_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int run_round_trips(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(requests_come_one_by_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
