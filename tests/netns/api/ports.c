/* SPDX-License-Identifier: MIT */
/* The local ports of outgoing connections: naming them, choosing them, and giving them back. */
#include "rig.h"

#include "runtime/stack.h"

static void a_program_may_name_the_local_end(void **state)
{
    (void)state;
    const char *locals[] = {rig.own_v4, "127.0.0.9"};
    const char *remotes[] = {rig.peer_v4, "127.0.0.1"};
    for (int i = 0; i < 2; i++) {
        int listener = (i == 0 ? peer_listen : local_listen)(remotes[i], 8000);
        uint16_t port = 7100 + i;
        struct address named = address_of(locals[i], port);
        struct address seen = {.length = sizeof(seen.storage)};

        assert_true(connect_from(rig.worker, locals[i], port, remotes[i], 8000) >= 0);
        getpeername(socket_accept(listener), &seen.any, &seen.length);
        assert_memory_equal(&seen.v4, &named.v4, sizeof(named.v4));
        assert_int_equal(connect_from(rig.worker, locals[i], port, remotes[i], 8000), -EADDRINUSE);
        await(rig.worker, connect_from(rig.worker, "::", port, remotes[i], 8001), PILLION_ERROR);

        assert_true(connect_from(rig.worker, locals[i], 0, remotes[i], 8000) >= 0);
        getpeername(socket_accept(listener), &seen.any, &seen.length);
        assert_true(seen.v4.sin_addr.s_addr == named.v4.sin_addr.s_addr &&
                    seen.v4.sin_port != named.v4.sin_port);

        assert_int_equal(connect_from(rig.worker, "::", PORT, remotes[i], 8000), -EADDRINUSE);
        assert_int_equal(connect_from(rig.worker, "198.19.0.9", 0, remotes[i], 80), -EADDRNOTAVAIL);
        assert_int_equal(connect_from(rig.worker, rig.own_v6, 0, remotes[i], 8000), -EINVAL);
    }
    assert_int_equal(counter("kernel_connections"), 3);
}

static void a_named_port_serves_only_the_worker_that_gets_its_replies(void **state)
{
    (void)state;
    struct pillion_options options = rig_options();
    options.workers = 3;
    rig_open(&options);
    peer_listen(rig.peer_v4, 8000);
    for (uint16_t port = 7100; port < 7110; port++) {
        int connected = 0;
        for (unsigned i = 0; i < 3; i++) {
            struct pillion_worker *worker = pillion_worker(rig.stack, i);
            int handle = connect_from(worker, "0.0.0.0", port, rig.peer_v4, 8000);
            connected += handle != -EXDEV;
            assert_true(handle == -EXDEV ||
                        await(worker, handle, PILLION_WRITABLE) == PILLION_WRITABLE);
        }
        assert_int_equal(connected, 1);
    }
}

/* RFC 9293 §3.9.1.1 (MUST-42) */
static void a_listener_may_share_a_port_with_a_handshake(void **state)
{
    (void)state;
    int far_listener = peer_listen(rig.peer_v4, 8000);
    socket_deafen(far_listener, true);
    int handle = connect_to(rig.worker, rig.peer_v4, 8000);
    uint16_t port = local_port_of(rig.worker, handle);
    rig.listener = listen_on("::", port);
    struct pair client = accept_from(peer_connect(rig.own_v4, port));

    socket_reset(client.socket);
    await(rig.worker, client.handle, PILLION_ERROR);
    pillion_close(rig.worker, rig.listener);
    assert_false(port_is_free(port));
    socket_deafen(far_listener, false);
    assert_int_equal(await(rig.worker, handle, PILLION_WRITABLE), PILLION_WRITABLE);
    assert_int_equal(counter("xdp_passed_other_port"), 0);
}

static void a_port_is_ours_alone_again_when_its_listener_has_gone(void **state)
{
    (void)state;
    peer_listen(rig.peer_v4, 8000);
    int rival = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(rival, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    for (int listeners = 0; listeners < 3; listeners++) {
        uint16_t port = local_port_of(rig.worker, connect_to(rig.worker, rig.peer_v4, 8000));
        struct address address = address_of(rig.own_v4, port);
        int first = listeners > 0 ? listen_on("127.0.0.1", port) : -1;
        int second = listeners > 1 ? listen_on("127.0.0.2", port) : -1;
        assert_int_equal(listen_on("198.19.0.9", port), -EADDRNOTAVAIL);
        assert_true(listeners == 0 || listen_on("::", port) == -EADDRINUSE);
        pillion_close(rig.worker, first);
        pillion_close(rig.worker, second);
        assert_false(port_is_free(port));
        assert_int_equal(bind(rival, &address.any, address.length), -1);
    }
    close(rival);
}

static void a_port_goes_back_to_linux_once_nothing_needs_it(void **state)
{
    (void)state;
    enum {
        OPEN,
        IN_TIME_WAIT,
        LISTENED_ON,
        ENDED,
        KINDS
    };
    uint16_t ports[KINDS];
    struct pair pairs[KINDS];
    int listener = peer_listen(rig.peer_v4, 8000);
    for (int kind = 0; kind < KINDS; kind++) {
        pairs[kind].handle = connect_to(rig.worker, rig.peer_v4, 8000);
        pairs[kind].socket = socket_accept(listener);
        ports[kind] = local_port_of(rig.worker, pairs[kind].handle);
    }
    pillion_close(rig.worker, pairs[IN_TIME_WAIT].handle);
    assert_int_equal(recv(pairs[IN_TIME_WAIT].socket, &listener, 1, 0), 0);
    shutdown(pairs[IN_TIME_WAIT].socket, SHUT_WR);
    rig.listener = listen_on("::", ports[LISTENED_ON]);
    socket_reset(pairs[LISTENED_ON].socket);
    socket_reset(pairs[ENDED].socket);

    EVENTUALLY(counter("current_port_leases") == 2);
    assert_true(port_is_free(ports[ENDED]));
    assert_false(port_is_free(ports[OPEN]) || port_is_free(ports[IN_TIME_WAIT]));
    assert_int_equal(peer_connect(rig.own_v4, ports[ENDED]), -ECONNREFUSED);
    assert_int_equal(counter("xdp_passed_other_port"), 1);
    accept_from(peer_connect(rig.own_v4, ports[LISTENED_ON]));
    assert_int_equal(counter("kernel_connections"), 0);
    say(pairs[OPEN].handle, "kept");
    socket_expect(pairs[OPEN].socket, "kept");
}

/* From Microsoft's verification suite for receive-side scaling. */
static const uint8_t rss_key[TOEPLITZ_KEY_SIZE] = {
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
    0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
    0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
};

/* What a NIC computes for a segment, bit by bit. */
static uint32_t hash_of_segment(struct address from, struct address to)
{
    uint8_t input[12];
    uint32_t hash = 0;
    memcpy(input, &from.v4.sin_addr, 4);
    memcpy(input + 4, &to.v4.sin_addr, 4);
    memcpy(input + 8, &from.v4.sin_port, 2);
    memcpy(input + 10, &to.v4.sin_port, 2);
    for (unsigned bit = 0; bit < 8 * sizeof(input); bit++)
        for (unsigned at = bit; at < bit + 32 && input[bit / 8] << bit % 8 & 0x80; at++)
            hash ^= (uint32_t)(rss_key[at / 8] >> (7 - at % 8) & 1) << (bit + 31 - at);
    return hash;
}

/* No virtual device has RSS, so the stack is told of a NIC: 6 queues, of which it has 1 to 4. */
static void replies_come_to_the_workers_queue_from_few_ports(void **state)
{
    (void)state;
    struct pillion_options options = rig_options();
    options.workers = 4;
    rig_open(&options);
    struct owners *owners = &rig.stack->owners;
    *owners =
        (struct owners){.workers = 4, .first_queue = 1, .queue_count = 4, .follows_rss = true};
    memcpy(owners->rss.key, rss_key, sizeof(rss_key));
    owners->rss.table_size = 128;
    for (unsigned i = 0; i < 128; i++)
        owners->rss.table[i] = i * i / 3 % 6;
    assert_int_equal(
        hash_of_segment(address_of("66.9.149.187", 2794), address_of("161.142.100.80", 1766)),
        0x51ccc178);

    /* One destination, and then many. */
    for (unsigned i = 0; i < 40000; i++) {
        struct pillion_worker *worker = pillion_worker(rig.stack, i % 4);
        struct address local;
        struct address remote;
        int handle = connect_to(worker, "198.18.0.77", i < 10000 ? 80 : 1 + i % 997);
        assert_int_equal(pillion_addresses(worker, handle, &local.storage, &remote.storage), 0);
        assert_int_equal(owners->rss.table[hash_of_segment(remote, local) % 128], 1 + i % 4);
        pillion_close(worker, handle);
    }
    unsigned taken = 0;
    for (unsigned port = 32768; port <= 60999; port++)
        taken += !port_is_free((uint16_t)port);
    assert_in_range(taken, 0, 1100);
}

static int connect_until_no_port_is_left(struct pillion_worker *worker)
{
    int count = 0;
    int result;
    while ((result = connect_to(worker, "198.18.0.77", 80)) >= 0)
        count++;
    assert_int_equal(result, -EADDRNOTAVAIL);
    return count;
}

static void descriptors_hold_the_ports_that_mappings_cannot(void **state)
{
    (void)state;
    int descriptors = entries_in("/proc/self/fd");
    rig.stack->local_ports.budget = (struct port_budget){.mappings = 2, .descriptors = 3};
    assert_int_equal(connect_until_no_port_is_left(rig.worker), 5);
    assert_int_equal(entries_in("/proc/self/fd"), descriptors + 3 + 2); /* the sink for strays */
    assert_non_null(strstr(rig.last_warning, "raise vm.max_map_count"));
}

static void workers_together_reach_the_whole_range(void **state)
{
    (void)state;
    struct pillion_options options = rig_options();
    int count = 0;
    options.workers = 3;
    set_in_our_namespace("/proc/sys/net/ipv4/ip_local_port_range", "10000 16399");
    rig_open(&options);
    for (unsigned i = 0; i < 3; i++)
        count += connect_until_no_port_is_left(pillion_worker(rig.stack, i));
    assert_int_equal(count, 6400 - 6400 / 32 - 1); /* that sink has one */
}

int run_port_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_program_may_name_the_local_end),
        cmocka_unit_test_teardown(a_named_port_serves_only_the_worker_that_gets_its_replies,
                                  rig_tear_down),
        RIG_TEST(a_listener_may_share_a_port_with_a_handshake),
        RIG_TEST(a_port_is_ours_alone_again_when_its_listener_has_gone),
        RIG_TEST(a_port_goes_back_to_linux_once_nothing_needs_it),
        cmocka_unit_test_teardown(replies_come_to_the_workers_queue_from_few_ports, rig_tear_down),
        RIG_TEST(descriptors_hold_the_ports_that_mappings_cannot),
        cmocka_unit_test_teardown(workers_together_reach_the_whole_range, rig_tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
