/* SPDX-License-Identifier: MIT */
/* Outgoing connections by the hundred thousand, to a second stack on the peer's interface. */
#include "rig.h"

#include <sys/resource.h>

enum {
    COUNT = 100000,
    /* Few enough at a time for the rings. */
    GROUP = 250,
    /* The far end echoes on the first four, and does one of these on the others. */
    ECHO_PORT = 8000,
    CLOSE_PORT = 8004,
    RESET_PORT = 8005,
    UNUSED_PORT = 8006,
    /* Of Linux's default range, which every new namespace has. */
    FIRST_LOCAL = 32768,
    LOCAL_PORTS = 28232,
    LEFT_TO_LINUX = LOCAL_PORTS / 32,
};

static struct pillion *far_stack;
static struct pillion_worker *far;

static int open_far_end(void **state)
{
    (void)state;
    struct pillion_options options = rig_options();
    options.device = rig.peer_device;
    int home = enter_peer_namespace();
    assert_int_equal(pillion_open(&options, &far_stack), 0);
    far = pillion_worker(far_stack, 0);
    for (int port = ECHO_PORT; port < UNUSED_PORT; port++) {
        struct address address = address_of("0.0.0.0", port);
        int listener = pillion_listen(far_stack, &address.any, address.length, 0);
        assert_int_equal(pillion_watch(far, listener, PILLION_READABLE, port), 0);
    }
    return_to_namespace(home);
    return 0;
}

static int close_both_ends(void **state)
{
    rig_tear_down(state);
    pillion_stop(far_stack, 0);
    return 0;
}

static void serve_far_end(void)
{
    struct pillion_event events[GROUP];
    int count = pillion_wait(far, events, GROUP, 0);
    for (const struct pillion_event *event = events; event < events + count; event++) {
        char byte;
        int accepted;
        if (event->data == 0 && pillion_receive(far, event->handle, &byte, 1) == 1)
            pillion_send(far, event->handle, &byte, 1);
        else if (event->data == 0)
            pillion_close(far, event->handle);
        while (event->data && (accepted = pillion_accept(far, event->handle)) >= 0) {
            if (event->data == RESET_PORT)
                pillion_set_option(far, accepted, PILLION_OPTION_LINGER, 0);
            if (event->data < CLOSE_PORT)
                pillion_watch(far, accepted, PILLION_READABLE, 0);
            else
                pillion_close(far, accepted);
        }
    }
}

/* A watch's data is what a receive must give. Anything but a byte ends the connection. */
static void await_outcomes(int expected)
{
    struct pillion_event events[GROUP];
    for (int idle_rounds = 0; expected > 0;) {
        serve_far_end();
        int count = pillion_wait(rig.worker, events, GROUP, idle_rounds < 10 ? 0 : 1000);
        idle_rounds = count > 0 ? 0 : idle_rounds + 1;
        assert_in_range(idle_rounds, 0, PATIENCE_MS);
        for (const struct pillion_event *event = events; event < events + count; event++) {
            char byte;
            assert_int_equal(pillion_receive(rig.worker, event->handle, &byte, 1), event->data);
            if (event->data != 1)
                pillion_close(rig.worker, event->handle);
            expected--;
        }
    }
}

static void ping(const int *handles, int count)
{
    for (int i = 0; i < count; i++) {
        say(handles[i], "x");
        pillion_watch(rig.worker, handles[i], PILLION_READABLE, 1);
        if ((i + 1) % GROUP == 0 || i + 1 == count)
            await_outcomes(i % GROUP + 1);
    }
}

static void a_hundred_thousand_need_no_descriptor_each(void **state)
{
    static int handles[COUNT];
    const int reach = LOCAL_PORTS - LEFT_TO_LINUX - 1; /* the sink for strays has one */
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}), 0);
    rig_set_up(state);
    int descriptors = entries_in("/proc/self/fd");

    for (int i = 0; i < COUNT; i++) {
        if (i == reach)
            assert_int_equal(connect_to(rig.worker, rig.peer_v4, ECHO_PORT), -EADDRNOTAVAIL);
        handles[i] = connect_to(rig.worker, rig.peer_v4, ECHO_PORT + (i < reach ? 0 : 1 + i % 3));
        assert_true(handles[i] >= 0);
        if ((i + 1) % GROUP == 0)
            ping(handles + i + 1 - GROUP, GROUP);
    }
    ping(handles, COUNT);
    assert_int_equal(counter("current_connections"), COUNT);
    assert_int_equal(entries_in("/proc/self/fd"), descriptors + 2); /* that sink and its link */
    /* One for most of the range, and one for all of it. */
    assert_int_equal(rig.warnings, 2);
    assert_non_null(strstr(rig.last_warning, "widen net.ipv4.ip_local_port_range"));
    assert_true(local_connect("127.0.0.1", PORT) >= 0);

    /* Connections that keep coming must not keep the burst's ports in use. */
    for (int i = 0; i < COUNT; i++) {
        set(handles[i], PILLION_OPTION_LINGER, 0);
        pillion_close(rig.worker, handles[i]);
        if (i % GROUP == 0)
            pillion_wait(rig.worker, &(struct pillion_event){0}, 1, 0);
    }
    for (int round = 0; counter("current_port_leases") > (uint64_t)reach / 2 + 1; round++) {
        assert_in_range(round, 0, 6 * PATIENCE_MS);
        for (int i = 0; i < 30; i++)
            pillion_close(rig.worker, connect_to(rig.worker, rig.peer_v4, UNUSED_PORT));
        pillion_wait(rig.worker, &(struct pillion_event){0}, 1, 1000);
    }
}

static void churn(int cycles)
{
    /* The last kind is closed before its handshake ends: with its SYN sent, or still queued. */
    static const struct {
        uint16_t port;
        int outcome;
    } kinds[] = {
        {CLOSE_PORT, 0}, {RESET_PORT, -ECONNRESET}, {UNUSED_PORT, -ECONNREFUSED}, {ECHO_PORT, 1}};

    for (int done = 0; done < cycles; done += 4 * 50) {
        for (int i = 0; i < 4 * 50; i++) {
            int handle = connect_from(rig.worker, rig.own_v4, 0, rig.peer_v4, kinds[i % 4].port);
            assert_true(handle >= 0);
            if (i % 4 < 3)
                pillion_watch(rig.worker, handle, PILLION_READABLE, kinds[i % 4].outcome);
            if (i % 8 == 7)
                pillion_wait_in(rig.worker, 1, &(struct pillion_event){0}, 1, 0);
            if (i % 4 == 3) {
                set(handle, PILLION_OPTION_LINGER, 0);
                pillion_close(rig.worker, handle);
            }
        }
        await_outcomes(3 * 50);
    }
}

/* A timer lies within its connection, so memory in use counts the timers too. */
static void churn_leaves_nothing_behind(void **state)
{
    (void)state;
    struct pillion_options options = rig_options();
    options.max_connections = 1024;
    rig_open(&options);
    assert_int_equal(pillion_create_set(rig.worker), 1);
    uint64_t memory = counter("current_memory_bytes");
    int descriptors = entries_in("/proc/self/fd");

    churn(COUNT / 5);
    long resident = resident_kib();
    churn(COUNT - COUNT / 5);
    assert_int_equal(counter("connections_opened"), COUNT);
    assert_in_range(resident_kib(), 0, resident + 1024);

    EVENTUALLY(counter("current_connections") == 0);
    EVENTUALLY(counter("current_port_leases") == 0);
    assert_int_equal(counter("current_time_wait") + counter("current_held_frames"), 0);
    EVENTUALLY(counter("current_frames_out") == 0);
    assert_int_equal(counter("current_memory_bytes"), memory);
    assert_int_equal(entries_in("/proc/self/fd"), descriptors);

    /* Every port can be bound, and XDP passes its SYN to Linux. */
    uint64_t steered = counter("xdp_steered");
    struct address address = address_of(rig.own_v4, 0);
    int home = enter_peer_namespace();
    int knocker = socket(AF_INET, SOCK_STREAM, 0);
    return_to_namespace(home);
    for (int port = FIRST_LOCAL; port < FIRST_LOCAL + LOCAL_PORTS; port++) {
        assert_true(port_is_free(port));
        address.v4.sin_port = htons(port);
        assert_true(connect(knocker, &address.any, address.length) < 0 && errno == ECONNREFUSED);
    }
    close(knocker);
    assert_int_equal(counter("xdp_steered"), steered);
}

int run_multitude_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_hundred_thousand_need_no_descriptor_each, open_far_end,
                                        close_both_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int run_churn_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(churn_leaves_nothing_behind, open_far_end, close_both_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
