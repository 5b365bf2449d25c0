/* SPDX-License-Identifier: MIT */
/* A flood whose SYNs are answered without a look at the table, as XDP does; and stray ACKs. */
#include "scripted/peer.h"

static struct tcp_flood flood;

static void share_flood(void)
{
    flood = (struct tcp_flood){0};
    listener_settings();
    tcp_share_flood(scene.listener, &flood);
}

static void flood_for(uint64_t ms)
{
    flood.until = scene.now + MILLISECONDS(ms);
}

/* The peer starts afresh on flow 0, and gets a cookie from elsewhere. */
static void take_foreign_cookie(uint32_t peer_iss)
{
    const struct flow flow = flow_number(0);
    const uint64_t until = scene.stack->cookies_until;
    scene.peer_iss = peer_iss;
    scene.host_iss[0] = cookie_make(scene.stack, &flow, &(struct segment_header){.seq = peer_iss});
    scene.stack->cookies_until = until;
}

static void enter_time_wait(uint32_t stamp)
{
    app_close();
    ignore_for(0);
    inject(FIN | ACK, .seq = 1, .ack = 2, .stamp = stamp);
    ignore_for(0);
    assert_state(TIME_WAIT);
}

script(a_foreign_cookie_is_good_for_a_cookies_life_after_the_flood)
{
    share_flood();
    take_foreign_cookie(5000);
    peer_acks(1);
    expect(RST, .seq = 1);

    flood_for(1);
    expect_silence(60000);
    inject(ACK, .seq = 1, .ack = 1, .length = 10);
    app_accept(0);
    app_read(10);
    assert_int_equal(flood.cookies_accepted, 1);
    app_abort();
    ignore_for(140000);
    take_foreign_cookie(9000);
    peer_acks(1);
    expect(RST, .seq = 1);
}

script(a_cookie_from_a_clock_just_ahead_is_good)
{
    share_flood();
    scene.now = 100ULL << TCP_COOKIE_PERIOD_BITS;
    flood_for(1000);
    scene.stack->now = scene.now;
    take_foreign_cookie(5000);
    scene.now -= 10;
    pass_time(0);
    peer_acks(1);
    app_accept(0);
}

script(in_a_flood_no_state_is_kept_and_no_syn_ack_repeated)
{
    share_flood();
    for (unsigned flow = 0; flow < 2; flow++) {
        inject(SYN, .flow = flow);
        expect(SYN | ACK, .flow = flow, .ack = 1);
    }
    flood_for(2000);
    inject(SYN, .flow = 2);
    expect(SYN | ACK, .flow = 2, .ack = 1);
    assert_int_equal(flood.cookies_sent, 1);
    expect_silence(3900);
    peer_acks(1);
    app_accept(0);
    assert_counter(current_half_open, 1);
    expect_silence(200);
    assert_counter(current_half_open, 0);
}

script(a_cookie_supersedes_a_half_open_entry)
{
    share_flood();
    inject(SYN);
    expect(SYN | ACK, .ack = 1);
    flood_for(2000);
    take_foreign_cookie(scene.peer_iss);
    peer_acks(1);
    app_accept(0);
    assert_counter(current_half_open, 0);
}

script(a_cookie_supersedes_time_wait)
{
    share_flood();
    establish();
    enter_time_wait(0);
    flood_for(2000);
    take_foreign_cookie(scene.peer_iss - 5000);
    peer_acks(2);
    assert_state(TIME_WAIT);
    peer_acks(1);
    app_accept(0);
    assert_counter(time_wait_reused, 1);
}

script(a_cookie_supersedes_the_connection_of_a_peer_that_restarted)
{
    share_flood();
    establish();
    flood_for(2000);
    take_foreign_cookie(scene.peer_iss + 0x40000000);
    peer_acks(2);
    inject(RST | ACK, .seq = 1, .ack = 1);
    assert_int_equal(tcp_error(CONNECTION), 0);
    peer_acks(1);
    assert_int_equal(app_read_result(), -ECONNRESET);
    app_close();
    app_accept(0);
}

static void establish_and_send(uint32_t size)
{
    establish();
    app_write(size);
    ignore_for(0);
    peer_acks(1 + size);
}

/* After a download of 1 GB, a quarter of all cookies are such. */
static void take_cookie_among_the_first(uint32_t count)
{
    const uint32_t iss = scene.host_iss[0];
    uint32_t peer_iss = scene.peer_iss + 0x40000000;
    do
        take_foreign_cookie(peer_iss++);
    while (!seq_between(scene.host_iss[0], iss + 1, iss + count - 1));
}

script(a_cookie_among_the_numbers_used_up_supersedes_a_connection)
{
    share_flood();
    establish_and_send(4000);
    flood_for(2000);
    take_cookie_among_the_first(4000);
    peer_acks(1);
    assert_counter(syn_cookies_accepted, 1);
}

script(a_cookie_among_the_numbers_used_up_supersedes_time_wait)
{
    share_flood();
    establish_and_send(4000);
    app_close();
    ignore_for(0);
    inject(FIN | ACK, .seq = 1, .ack = 4002);
    assert_state(TIME_WAIT);
    flood_for(2000);
    take_cookie_among_the_first(4000);
    peer_acks(1);
    assert_counter(syn_cookies_accepted, 1);
}

script(guesses_at_a_cookie_that_would_end_a_connection_are_few)
{
    share_flood();
    establish();
    flood_for(2000);
    take_foreign_cookie(scene.peer_iss + 0x40000000);
    for (uint32_t guess = 1; guess <= 100; guess++)
        peer_acks(1 + (guess << 8));
    peer_acks(1);
    assert_int_equal(tcp_error(CONNECTION), 0);
    ignore_for(100);
    peer_acks(1);
    assert_int_equal(tcp_error(CONNECTION), ECONNRESET);
}

script(a_late_copy_of_the_first_ack_supersedes_nothing)
{
    share_flood();
    flood_for(2000);
    take_foreign_cookie(5000);
    inject(ACK, .seq = 1, .ack = 1, .length = 10);
    app_accept(0);
    app_read(10);
    peer_acks(1);
    assert_int_equal(tcp_error(CONNECTION), 0);
    app_close();
    ignore_for(0);
    inject(FIN | ACK, .seq = 11, .ack = 2);
    peer_acks(1);
    assert_state(TIME_WAIT);
    assert_counter(syn_cookies_accepted, 1);
}

script(nor_does_one_of_the_connection_before)
{
    share_flood();
    establish_with(PACKET(SYN, .stamp = 900000));
    enter_time_wait(900001);
    flood_for(2000);
    take_foreign_cookie(scene.peer_iss - 5000);
    inject(ACK, .seq = 1, .ack = 1, .stamp = 899000);
    assert_state(TIME_WAIT);
    /* So far back, it is another clock. */
    inject(ACK, .seq = 1, .ack = 1, .stamp = 1000);
    app_accept(0);
}

script(the_offer_is_what_a_syn_ack_says)
{
    struct tcp_settings *settings = listener_settings();
    settings->max_segment = 1000;
    settings->receive_buffer = 5000;
    settings->dscp = 10;
    const struct tcp_offer offer = tcp_listener_offer(scene.stack, scene.listener);
    inject(SYN, .stamp = 1);
    const struct segment_header said =
        expect(SYN | ACK, .ack = 1, .mss = offer.max_segment, .window = offer.window);
    assert_int_equal(said.traffic_class, offer.traffic_class);
    assert_int_equal(scene.host_hop_limit, offer.hop_limit);
    assert_int_equal(!!(said.options & OPTION_TIMESTAMPS), offer.timestamps);
    assert_int_equal(offer.mtu, scene.config.mtu);
}

script(resets_for_strays_are_limited)
{
    scene.config.max_stray_resets = 10;
    restart_host();
    app_listen(8);
    for (unsigned round = 0; round < 2; round++) {
        for (unsigned flow = 0; flow < 30; flow++) {
            inject(RST, .flow = flow);
            inject(ACK, .flow = flow);
        }
        assert_int_equal(ignore_for(300), round ? 3 : 10);
    }
    assert_counter(resets_withheld, 47);
}
