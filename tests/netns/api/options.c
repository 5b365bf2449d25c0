/* SPDX-License-Identifier: MIT */
/* Options: their ranges, who inherits them, and what a peer or Linux sees of them. */
#include "rig.h"

#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

static const struct range {
    enum pillion_option option;
    int by_default;
    int least;
    int most;
    int chosen; /* not the default */
} ranges[] = {
    {PILLION_OPTION_RECEIVE_BUFFER, 0, 4096, 16 << 20, 32768},
    {PILLION_OPTION_SEND_BUFFER, 0, 4096, 1 << 30, 49152},
    {PILLION_OPTION_LINGER, PILLION_NO_LINGER, 0, PILLION_NO_LINGER, 5},
    {PILLION_OPTION_USER_TIMEOUT, 0, 0, INT32_MAX, 123456},
    {PILLION_OPTION_KEEPALIVE, 0, 0, 1, 1},
    {PILLION_OPTION_KEEPALIVE_IDLE, 7200, 1, 32767, 100},
    {PILLION_OPTION_KEEPALIVE_INTERVAL, 75, 1, 32767, 11},
    {PILLION_OPTION_KEEPALIVE_PROBES, 9, 1, 127, 4},
    {PILLION_OPTION_CONGESTION, PILLION_CUBIC, 0, 1, PILLION_NEWRENO},
    {PILLION_OPTION_NO_DELAY, 1, 0, 1, 0},
    {PILLION_OPTION_PACING, 1, 0, 1, 0},
    {PILLION_OPTION_RESTART_AFTER_IDLE, 1, 0, 1, 0},
    {PILLION_OPTION_HOP_LIMIT, 64, 1, 255, 33},
    {PILLION_OPTION_DSCP, 0, 0, 63, 46},
    {PILLION_OPTION_MAX_SEGMENT, 0, 64, 65535, 1000},
    {PILLION_OPTION_ECN, PILLION_ECN_ACCEPT, 0, 2, PILLION_ECN_REQUEST},
    {PILLION_OPTION_TIMESTAMPS, 1, 0, 1, 0},
};

static const struct range *const ranges_end = ranges + sizeof(ranges) / sizeof(*ranges);

static void choose_all(int handle)
{
    for (const struct range *range = ranges; range < ranges_end; range++) {
        set(handle, range->option, range->chosen);
    }
}

static void expect_chosen(int handle)
{
    for (const struct range *range = ranges; range < ranges_end; range++) {
        assert_int_equal(get(handle, range->option), range->chosen);
    }
}

static void every_kind_of_handle_keeps_the_ranges(void **state)
{
    (void)state;
    const int handles[] = {accept_from(peer_connect(rig.own_v4, PORT)).handle,
                           accept_from(local_connect("::1", PORT)).handle, rig.listener,
                           PILLION_OUTGOING};
    for (size_t i = 0; i < sizeof(handles) / sizeof(*handles); i++) {
        int handle = handles[i];
        for (const struct range *range = ranges; range < ranges_end; range++) {
            bool reads_a_size = i < 2 && range->least == 4096;
            assert_true(reads_a_size ? get(handle, range->option) >= range->least
                                     : get(handle, range->option) == range->by_default);
            set(handle, range->option, range->least);
            set(handle, range->option, range->most);
            set(handle, range->option, range->by_default);
            set(handle, range->option, range->chosen);
            const int wrong[] = {range->least - 1, range->most < INT32_MAX ? range->most + 1 : -1,
                                 INT32_MIN};
            for (size_t at = 0; at < sizeof(wrong) / sizeof(*wrong); at++)
                assert_int_equal(pillion_set_option(rig.worker, handle, range->option, wrong[at]),
                                 -EINVAL);
        }
        expect_chosen(handle);
        for (int option = PILLION_OPTION_ERROR; option <= PILLION_OPTION_UNREAD; option++) {
            assert_int_equal(get(handle, option), i < 2 ? 0 : -ENOPROTOOPT);
            assert_int_equal(pillion_set_option(rig.worker, handle, option, 0), -ENOPROTOOPT);
        }
        assert_int_equal(get(handle, PILLION_OPTION_TIMESTAMPS + 1), -ENOPROTOOPT);
    }
}

static struct tcp_info info_of(int socket)
{
    struct tcp_info info;
    socklen_t size = sizeof(info);
    assert_int_equal(getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size), 0);
    return info;
}

struct packet {
    struct iphdr ip;
    struct tcphdr tcp;
};

static struct packet next_packet(int wire, uint8_t flag)
{
    struct packet packet;
    do {
        assert_int_equal(recv(wire, &packet, sizeof(packet), 0), sizeof(packet));
    } while (!(packet.tcp.th_flags & flag));
    return packet;
}

static void expect_chosen_on_the_wire(int wire, struct pair pair)
{
    expect_chosen(pair.handle);
    say(pair.handle, "marked");
    socket_expect(pair.socket, "marked");
    const uint8_t kinds[] = {TH_SYN, TH_PUSH};
    for (size_t i = 0; i < sizeof(kinds); i++) {
        struct packet packet = next_packet(wire, kinds[i]);
        assert_int_equal(packet.ip.ttl, 33);
        assert_int_equal(packet.ip.tos >> 2, 46);
        assert_true(kinds[i] != TH_SYN || ntohs(packet.tcp.th_win) <= 32768);
    }
    assert_int_equal(info_of(pair.socket).tcpi_snd_mss, 1000);
    assert_false(info_of(pair.socket).tcpi_options & TCPI_OPT_TIMESTAMPS);
}

static void a_listener_hands_its_options_on(void **state)
{
    (void)state;
    struct pair earlier = accept_from(peer_connect(rig.own_v4, PORT));
    int wire = peer_raw_socket(IPPROTO_TCP);
    choose_all(rig.listener);
    expect_chosen_on_the_wire(wire, accept_from(peer_connect(rig.own_v4, PORT)));
    assert_int_equal(get(earlier.handle, PILLION_OPTION_HOP_LIMIT), 64);
    assert_true(info_of(earlier.socket).tcpi_options & TCPI_OPT_TIMESTAMPS);
}

static void outgoing_options_hold_from_the_syn_on(void **state)
{
    (void)state;
    int listener = peer_listen(rig.peer_v4, 8000);
    int wire = peer_raw_socket(IPPROTO_TCP);
    choose_all(PILLION_OUTGOING);
    int handle = connect_to(rig.worker, rig.peer_v4, 8000);
    int accepted = accept(listener, NULL, NULL);
    expect_chosen_on_the_wire(wire, (struct pair){handle, accepted});
    assert_true(info_of(accepted).tcpi_options & TCPI_OPT_ECN);
    socket_reset(accepted);
    close(accepted);
}

/* The library's socket at the other end of this one. */
static int far_end_of(int socket)
{
    struct address own = {.length = sizeof(own.storage)};
    getsockname(socket, &own.any, &own.length);
    for (int other = 0; other < 1024; other++) {
        struct address peer = {.length = sizeof(peer.storage)};
        if (getpeername(other, &peer.any, &peer.length) == 0 && peer.v4.sin_port == own.v4.sin_port)
            return other;
    }
    fail_msg("no socket is connected to that one");
    return -1;
}

static int linux_option(int socket, int level, int name)
{
    int value = -1;
    assert_int_equal(getsockopt(socket, level, name, &value, &(socklen_t){sizeof(value)}), 0);
    return value;
}

static void expect_chosen_in_linux(struct pair pair, bool v4)
{
    int socket = far_end_of(pair.socket);
    int ip = v4 ? IPPROTO_IP : IPPROTO_IPV6;
    char algorithm[16] = "";
    expect_chosen(pair.handle);
    assert_int_equal(linux_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT), 123456);
    assert_int_equal(linux_option(socket, SOL_SOCKET, SO_KEEPALIVE), 1);
    assert_int_equal(linux_option(socket, IPPROTO_TCP, TCP_KEEPIDLE), 100);
    assert_int_equal(linux_option(socket, IPPROTO_TCP, TCP_KEEPINTVL), 11);
    assert_int_equal(linux_option(socket, IPPROTO_TCP, TCP_KEEPCNT), 4);
    assert_int_equal(linux_option(socket, IPPROTO_TCP, TCP_NODELAY), 0);
    assert_int_equal(linux_option(socket, ip, v4 ? IP_TTL : IPV6_UNICAST_HOPS), 33);
    assert_int_equal(linux_option(socket, ip, v4 ? IP_TOS : IPV6_TCLASS), 46 << 2);
    getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, algorithm, &(socklen_t){sizeof(algorithm)});
    assert_string_equal(algorithm, "reno");

    set(pair.handle, PILLION_OPTION_RECEIVE_BUFFER, 0);
    assert_int_equal(linux_option(socket, SOL_SOCKET, SO_BUF_LOCK), 1);
}

static void linux_gets_the_options_of_the_connections_that_it_carries(void **state)
{
    (void)state;
    struct pair direct = accept_from(local_connect("127.0.0.1", PORT));
    assert_int_equal(linux_option(far_end_of(direct.socket), IPPROTO_TCP, TCP_NODELAY), 1);
    choose_all(direct.handle);
    expect_chosen_in_linux(direct, true);

    choose_all(rig.listener);
    struct pair heir = accept_from(local_connect("::1", PORT));
    expect_chosen_in_linux(heir, false);
    assert_in_range(info_of(heir.socket).tcpi_snd_mss, 988, 1000);
}

static void nagle_holds_a_second_small_write_back(void **state)
{
    (void)state;
    struct pair pair = accept_from(peer_connect(rig.own_v4, PORT));
    struct pillion_event event;
    set(pair.handle, PILLION_OPTION_NO_DELAY, 0);
    socket_deafen(pair.socket, true);
    for (int i = 0; i < 2; i++) {
        say(pair.handle, "x");
        pillion_wait(rig.worker, &event, 1, 0);
    }
    assert_true(counter("nagle_waits") > 0);
}

static uint16_t checksum_of(const void *data, size_t size)
{
    uint32_t sum = 0;
    for (size_t at = 0; at < size; at += sizeof(uint16_t)) {
        uint16_t word;
        memcpy(&word, (const char *)data + at, sizeof(word));
        sum += word;
    }
    sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t) ~(sum + (sum >> 16));
}

static void an_icmp_error_is_soft_and_goes_with_progress(void **state)
{
    (void)state;
    struct pair pair = accept_from(peer_connect(rig.own_v4, PORT));
    struct address us = address_of(rig.own_v4, 0);
    int wire = peer_raw_socket(IPPROTO_TCP);
    socket_deafen(pair.socket, true);
    say(pair.handle, "in the end");

    struct {
        struct icmphdr icmp;
        struct packet quoted;
    } error = {{.type = ICMP_DEST_UNREACH, .code = ICMP_HOST_UNREACH}, next_packet(wire, TH_PUSH)};
    error.icmp.checksum = checksum_of(&error, sizeof(error));
    assert_int_equal(
        sendto(peer_raw_socket(IPPROTO_ICMP), &error, sizeof(error), 0, &us.any, us.length),
        sizeof(error));
    EVENTUALLY(get(pair.handle, PILLION_OPTION_SOFT_ERROR) == EHOSTUNREACH);
    assert_int_equal(get(pair.handle, PILLION_OPTION_ERROR), 0);

    socket_deafen(pair.socket, false);
    socket_expect(pair.socket, "in the end");
    EVENTUALLY(get(pair.handle, PILLION_OPTION_SOFT_ERROR) == 0);
}

int run_option_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_kind_of_handle_keeps_the_ranges),
        RIG_TEST(linux_gets_the_options_of_the_connections_that_it_carries),
        RIG_TEST(a_listener_hands_its_options_on),
        RIG_TEST(outgoing_options_hold_from_the_syn_on),
        RIG_TEST(nagle_holds_a_second_small_write_back),
        RIG_TEST(an_icmp_error_is_soft_and_goes_with_progress),
    };
    return RUN_TESTS(tests, 4);
}
