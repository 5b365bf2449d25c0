/* SPDX-License-Identifier: MIT */
/* SYN cookies (RFC 4987 §3.6), and the limit on connections. */
#include "scripted/peer.h"

enum {
    PERIOD = 1 << 26 /* microseconds */
};

static void force_cookies(uint32_t backlog)
{
    scene.config.max_half_open = 0;
    scene.now = 100ULL * PERIOD;
    restart_host();
    app_listen(backlog);
}

static void get_cookie(unsigned flow)
{
    inject(SYN, .flow = flow, .mss = 1460);
    expect(SYN | ACK, .flow = flow, .ack = 1);
}

static void open_by_cookie(struct packet syn)
{
    inject_at(HERE, syn);
    expect(SYN | ACK, .ack = 1, .sack = syn.sack, .scale = syn.scale ? 8 : 0, .echo = syn.stamp,
           .window = 65535);
    assert_state(CLOSED);
    inject(ACK, .seq = 1, .ack = 1, .window = 3, .stamp = syn.stamp);
    app_accept(0);
}

static void drop_connection(void)
{
    app_abort();
    ignore_for(0);
}

script(only_the_right_ack_opens_a_connection)
{
    force_cookies(8);
    get_cookie(0);
    assert_int_equal(scene.arena->bytes_in_use, scene.stack->listener_pool.size);
    inject(RST | ACK, .seq = 1, .ack = 1);
    expect_silence(0);
    inject(SYN | ACK, .seq = 1, .ack = 1);
    expect(RST, .seq = 1);
    assert_counter(drop_no_connection, 2);
    inject(ACK, .seq = 1, .ack = 2);
    expect(RST, .seq = 2);
    assert_false(tcp_can_accept(scene.listener));

    inject(ACK, .seq = 1, .ack = 1, .length = 10);
    assert_true(had_event(LISTENER));
    app_accept(0);
    app_read(10);
    assert_congestion(NONE, 10, NO_THRESHOLD);
    assert_int_equal(host_timeout_ms(), 1000);
    app_write(10);
    expect(ACK, .seq = 1, .ack = 11, .length = 10, .window = 65525);
    assert_counter(syn_cookies_sent, 1);
    assert_counter(syn_cookies_accepted, 1);
    assert_counter(drop_bad_cookie, 1);
    assert_counter(drop_no_connection, 2);
    assert_counter(connections_accepted, 1);
}

script(mss_is_rounded_down_to_one_of_eight)
{
    static const uint16_t values[] = {64, 536, 1220, 1340, 1400, 1440, 1460, 8940};
    scene.config.mtu = 9000;
    force_cookies(8);
    for (unsigned i = 0; i < COUNT(values); i++) {
        open_by_cookie(PACKET(SYN, .mss = values[i]));
        assert_status(mss, values[i]);
        drop_connection();
        open_by_cookie(PACKET(SYN, .mss = values[i] - 1));
        assert_status(mss, values[i ? i - 1 : 0]);
        drop_connection();
    }
    open_by_cookie(PACKET(SYN));
    assert_status(mss, scene.ipv6 ? 1220 : 536);
}

script(scale_sack_and_timestamps_are_kept_and_ecn_is_not)
{
    force_cookies(8);
    for (uint8_t scale = 0; scale <= 17; scale++) {
        for (unsigned options = 0; options < 4; options++) {
            open_by_cookie(PACKET(SYN | ECE | CWR, .scale = scale, .sack = options & 1,
                                  .stamp = options & 2 ? 77 : 0));
            assert_int_equal(CONNECTION->snd_wnd, 3U << min_u32(scale, 14));
            assert_int_equal(CONNECTION->rcv_scale, scale ? 8 : 0);
            assert_status(sack, options & 1);
            assert_status(timestamps, options >> 1);
            assert_status(ecn, false);
            drop_connection();
        }
    }
}

script(timestamps_go_on_from_those_of_the_handshake)
{
    force_cookies(8);
    open_by_cookie(PACKET(SYN, .stamp = 77));
    uint32_t at_syn = scene.host_stamp;
    expect_silence(5);
    app_write(1);
    assert_int_equal(expect(ACK, .seq = 1, .ack = 1, .length = 1, .echo = 77).ts_value, at_syn + 5);
}

script(timestamps_that_the_listener_refused_stay_off)
{
    force_cookies(8);
    listener_settings()->timestamps = false;
    inject(SYN, .stamp = 1);
    assert_int_equal(expect(SYN | ACK, .ack = 1).options, OPTION_MSS);
    inject(ACK, .seq = 1, .ack = 1, .stamp = 2);
    app_accept(0);
    assert_status(timestamps, false);
}

script(every_bit_the_flow_and_the_key_are_signed)
{
    force_cookies(8);
    get_cookie(0);
    uint32_t cookie = scene.host_iss[0];
    for (unsigned bit = 0; bit < 32; bit++) {
        inject(ACK, .seq = 1, .ack = (cookie ^ 1U << bit) - cookie + 1);
        inject(ACK, .seq = 1 + (1U << bit), .ack = 1);
    }
    scene.host_iss[1] = cookie;
    inject(ACK, .flow = 1, .seq = 1, .ack = 1);
    scene.stack->config.cookie_key.words[1] ^= 1;
    memset(scene.stack->cookie_keys, 0, sizeof(scene.stack->cookie_keys));
    peer_acks(1);
    assert_counter(drop_bad_cookie, 66);
    assert_int_equal(ignore_for(0), 66);
    assert_false(tcp_can_accept(scene.listener));
}

script(segment_that_overtook_the_first_draws_no_reset)
{
    force_cookies(8);
    get_cookie(0);
    inject_segments(1001, 1);
    expect_silence(0);
    inject_segments(1, 2);
    app_accept(0);
    app_read(2000);
}

static void set_clock(uint64_t now)
{
    scene.now = now;
    pass_time(0);
}

script(cookie_lasts_for_its_period_and_the_next)
{
    force_cookies(8);
    set_clock(101ULL * PERIOD - 1);
    for (unsigned flow = 0; flow < 3; flow++)
        get_cookie(flow);
    set_clock(102ULL * PERIOD - 1);
    peer_acks(1);
    app_accept(0);

    /* With none outstanding, no ACK is even tried. */
    set_clock(102ULL * PERIOD);
    inject(ACK, .flow = 1, .seq = 1, .ack = 1, .length = 10);
    expect(RST, .flow = 1, .seq = 1);
    assert_counter(drop_bad_cookie, 0);
    get_cookie(3);
    inject(ACK, .flow = 2, .seq = 1, .ack = 1);
    expect(RST, .flow = 2, .seq = 1);
    assert_counter(drop_bad_cookie, 1);
}

script(cookie_waits_for_room_in_the_backlog_and_in_memory)
{
    force_cookies(1);
    get_cookie(0);
    get_cookie(1);
    peer_acks(1);
    inject(ACK, .flow = 1, .seq = 1, .ack = 1);
    assert_counter(drop_backlog_full, 1);
    app_accept(0);
    hoard_take_all(&scene.hoard, &scene.stack->connection_pool);
    inject(ACK, .flow = 1, .seq = 1, .ack = 1);
    assert_counter(drop_no_memory, 1);
    assert_counter(syn_cookies_accepted, 1);
    expect_silence(0);
    hoard_release(&scene.hoard);
    inject(ACK, .flow = 1, .seq = 1, .ack = 1);
    app_accept(1);
}

script(past_the_limit_every_way_in_is_refused_and_the_rest_carry_on)
{
    scene.config.max_connections = 2;
    scene.config.max_half_open = 1;
    restart_host();
    establish();
    get_cookie(1);
    get_cookie(2);
    assert_counter(syn_cookies_sent, 1);
    app_connect(3);
    expect(SYN, .flow = 3);

    struct flow flow = flow_number(4);
    assert_int_equal(tcp_connect(scene.stack, &flow, 4, &scene.connections[4]), -ENOBUFS);
    inject(SYN, .flow = 4);
    expect(RST | ACK, .flow = 4, .ack = 1);
    for (unsigned number = 1; number <= 2; number++) {
        inject(ACK, .flow = number, .seq = 1, .ack = 1);
        expect(RST, .flow = number, .seq = 1);
    }
    assert_counter(connections_over_limit, 4);
    assert_counter(connections_opened, 1);
    assert_counter(current_half_open, 0);

    send_flight(1);
    drop_connection();
    establish_with(PACKET(SYN, .flow = 4));
}

script(default_limit_leaves_half_of_the_arena_to_buffers)
{
    assert_int_equal(scene.stack->config.max_connections,
                     arena_capacity(scene.arena) / 2 / scene.stack->connection_pool.size);
}
