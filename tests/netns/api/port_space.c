/* SPDX-License-Identifier: MIT */
/* Two Pillion programs, each on an interface, and a program on Linux's sockets share the ports. */
#include "rig.h"

#include <sys/wait.h>

enum {
    FIRST,
    SECOND,
    PLAIN,
    PROGRAMS
};

enum verb {
    LISTEN,
    UNLISTEN,
    CONNECT,
};

struct order {
    enum verb verb;
    struct address address;
};

static int channels[PROGRAMS];
static pid_t pids[PROGRAMS];

/* Both give a negative errno value, or else a listener or a connection's local port. */
static int obey_on_pillion(const struct order *order, int listener)
{
    const struct address *address = &order->address;
    if (order->verb == LISTEN)
        return pillion_listen(rig.stack, &address->any, address->length, 0);
    if (order->verb == UNLISTEN)
        return pillion_close(rig.worker, listener);
    int handle = pillion_connect(rig.worker, &address->any, address->length);
    return handle < 0 ? handle : local_port_of(rig.worker, handle);
}

static int obey_on_linux(const struct order *order, int listener)
{
    struct address address = order->address;
    if (order->verb == UNLISTEN)
        return close(listener);
    int made = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (order->verb == LISTEN)
        return bind(made, &address.any, address.length) || listen(made, 1) ? -errno : made;
    if (connect(made, &address.any, address.length) ||
        getsockname(made, &address.any, &address.length))
        return -errno;
    return ntohs(address.v4.sin_port);
}

static _Noreturn void serve(int program, int channel)
{
    struct pillion_options options = rig_options();
    struct order order;
    int listener = -1;
    options.device = program == FIRST ? rig.device : OTHER_DEVICE;
    if (program != PLAIN && pillion_open(&options, &rig.stack) < 0)
        _exit(1);
    rig.worker = rig.stack ? pillion_worker(rig.stack, 0) : NULL;

    while (recv(channel, &order, sizeof(order), 0) > 0) {
        int result = (program == PLAIN ? obey_on_linux : obey_on_pillion)(&order, listener);
        if (order.verb == LISTEN && result >= 0)
            listener = result;
        send(channel, &result, sizeof(result), 0);
    }
    pillion_stop(rig.stack, 0);
    _exit(0);
}

static int start_programs(void **state)
{
    (void)state;
    set_in_our_namespace("/proc/sys/net/ipv4/ip_local_port_range", "40000 40063");
    for (int program = 0; program < PROGRAMS; program++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
        pids[program] = fork();
        if (pids[program] == 0)
            serve(program, ends[1]);
        close(ends[1]);
        channels[program] = ends[0];
    }
    return 0;
}

static int end_programs(void **state)
{
    int failures = 0;
    for (int program = 0; program < PROGRAMS; program++) {
        int status = -1;
        shutdown(channels[program], SHUT_WR);
        waitpid(pids[program], &status, 0);
        failures += status != 0;
    }
    return failures + rig_tear_down(state);
}

static int tell(int program, enum verb verb, const char *host, uint16_t port)
{
    struct order order = {verb, address_of(host, port)};
    int result;
    assert_int_equal(send(channels[program], &order, sizeof(order), MSG_NOSIGNAL), sizeof(order));
    assert_int_equal(recv(channels[program], &result, sizeof(result), 0), sizeof(result));
    return result;
}

static void whoever_listens_first_has_the_port(void **state)
{
    (void)state;
    for (int first = 0; first < PROGRAMS; first++) {
        for (int step = 1; step < PROGRAMS; step++) {
            assert_true(tell(first, LISTEN, "0.0.0.0", 8080) >= 0);
            for (int later = 1; later < PROGRAMS; later++)
                assert_int_equal(tell((first + later * step) % PROGRAMS, LISTEN, "0.0.0.0", 8080),
                                 -EADDRINUSE);
            assert_int_equal(tell(first, UNLISTEN, "0.0.0.0", 0), 0);
        }
    }
    for (int program = 0; program < PROGRAMS; program++) {
        assert_true(tell(program, LISTEN, "0.0.0.0", 8080 + program) >= 0);
        assert_true(peer_connect(program == SECOND ? OTHER_OWN_V4 : rig.own_v4, 8080 + program) >=
                    0);
    }
}

static bool issued[65536];

static bool connects(int program)
{
    int port = tell(program, CONNECT, program == SECOND ? OTHER_PEER_V4 : rig.peer_v4, 80);
    if (port == -EADDRNOTAVAIL)
        return false;
    assert_in_range(port, 40000, 40063);
    assert_false(issued[port]);
    issued[port] = true;
    return true;
}

static void no_port_is_issued_twice_and_linux_keeps_some(void **state)
{
    (void)state;
    int count = 0;
    peer_listen("0.0.0.0", 80);
    for (; count < 30; count++)
        assert_true(connects(count % PROGRAMS));
    for (int program = 0; program < PROGRAMS; program++)
        while (connects(program))
            count++;
    assert_int_equal(count, 62); /* each Pillion program has a sink for strays */
    /* The two that are left to Linux, and those that it got, serve other destinations too. */
    assert_true(issued[40030] && issued[40062]);
    assert_true(tell(PLAIN, CONNECT, OTHER_PEER_V4, 80) > 0);
}

int run_port_space_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whoever_listens_first_has_the_port),
        cmocka_unit_test(no_port_is_issued_twice_and_linux_keeps_some),
    };
    return cmocka_run_group_tests(tests, start_programs, end_programs);
}
