/* SPDX-License-Identifier: MIT */
/* Path MTU discovery (RFC 1191, 8201), black holes (RFC 2923) and probes (RFC 4821). */
#include "scripted/peer.h"

enum {
    COARSE_SECOND = 1024
};

#define BYTES(first, count) ACK, .seq = (first), .ack = 1, .length = (count)

static uint32_t mss(uint32_t mtu)
{
    return mtu - (scene.ipv6 ? 60 : 40);
}

static void send_full_segments(uint32_t count, bool sack)
{
    establish_with(PACKET(SYN, .mss = 9000, .sack = sack));
    app_write(count * host_status().mss);
    assert_int_equal(ignore_for(0), count);
}

static void too_big(uint16_t mtu)
{
    inject_icmp(ICMP_ERROR_TOO_BIG, mtu, CONNECTION->snd_una - scene.host_iss[0]);
}

static void acknowledge_everything(void)
{
    while (ignore_for(0) > 0 || CONNECTION->flight)
        peer_acks(CONNECTION->snd_nxt - scene.host_iss[0]);
}

/* RFC 1191 §6.4, §6.5 */
script(what_was_too_big_goes_again_at_once_and_the_window_stays)
{
    send_full_segments(3, true);
    app_write(mss(1400));
    expect(BYTES(1 + 3 * mss(1500), mss(1400)));
    expect_silence(100);
    peer_acks(1, {1 + mss(1500), 1 + 2 * mss(1500)});
    too_big(1400);
    for (uint32_t seq = 1; seq < 3 * mss(1500); seq += 2 * mss(1500)) {
        expect(BYTES(seq, mss(1400)));
        expect(BYTES(seq + mss(1400), 100));
    }
    too_big(1400);
    assert_status(path_mtu, 1400);
    assert_status(mss, mss(1400));
    assert_congestion(TIMEOUT, 10, NO_THRESHOLD);
    assert_counter(path_mtu_reductions, 1);
    expect_after_us(300000, BYTES(1, mss(1400)));
    assert_congestion(TIMEOUT, 1, 7);
}

script(error_about_small_segments_starts_no_recovery)
{
    establish_with(PACKET(SYN, .mss = 9000));
    send_flight(1);
    too_big(1400);
    assert_status(mss, mss(1400));
    assert_status(recovery, TCP_RECOVERY_NONE);
    expect_silence(0);
}

script(error_in_a_recovery_leaves_it_running)
{
    send_full_segments(10, false);
    for (int duplicate = 0; duplicate < 3; duplicate++)
        peer_acks(1);
    too_big(1400);
    assert_status(recovery, TCP_RECOVERY_FAST);
    assert_status(segments_lost, 10);
    assert_status(segments_sacked, 0);
}

script(repairs_for_size_undo_no_earlier_recovery)
{
    send_full_segments(10, true);
    expect_silence(100);
    peer_acks(1, {1 + mss(1500), 1 + 10 * mss(1500)});
    acknowledge_everything();
    uint32_t first = 1 + scene.written[0];
    app_write(mss(1500));
    ignore_for(0);
    too_big(1400);
    acknowledge_everything();
    for (int copy = 0; copy < 3; copy++)
        peer_acks(first + mss(1500), {first, first + 100});
    assert_counter(recoveries_undone, 0);
}

script(error_never_raises_the_mtu_nor_takes_it_below_the_minimum)
{
    send_full_segments(1, false);
    too_big(1500);
    too_big(9000);
    assert_counter(path_mtu_reductions, 0);
    expect_silence(0);
    too_big(1499);
    too_big(1500);
    assert_status(path_mtu, 1499);
    too_big(68);
    assert_status(path_mtu, scene.ipv6 ? 1280 : 576);
    assert_counter(path_mtu_reductions, 2);
}

script(route_bounds_the_path)
{
    send_full_segments(1, false);
    tcp_too_big(scene.stack, &CONNECTION->entry.flow, 1400);
    assert_status(path_mtu, 1400);
    assert_int_equal(ignore_for(0), 2);
    assert_counter(icmp_errors, 0);
}

script(link_bounds_the_path)
{
    send_full_segments(1, false);
    too_big(1400);
    tcp_set_mtu(scene.stack, 1300);
    assert_status(path_mtu, 1300);
    tcp_set_mtu(scene.stack, 9000);
    assert_status(mss, mss(1400));
}

/* RFC 1191 §5, §7.1 */
script(router_that_names_no_mtu_gets_the_next_plateau)
{
    static const uint32_t plateaus[] = {2002, 1492, 1006, 576, 576};
    tcp_set_mtu(scene.stack, 2003);
    establish_with(PACKET(SYN, .mss = 9000, .stamp = 1));
    send_flight(1);
    for (unsigned i = 0; i < COUNT(plateaus); i++) {
        too_big(0);
        assert_status(path_mtu, scene.ipv6 ? 1280 : plateaus[i]);
    }
}

script(third_and_fifth_timeout_suspect_the_size)
{
    const uint32_t sizes[] = {1500, 1500, 1280, 1280, scene.ipv6 ? 1280 : 576};
    send_full_segments(1, false);
    for (unsigned i = 0; i < COUNT(sizes); i++)
        expect_after(300 << i, BYTES(1, mss(sizes[i])));
    assert_counter(path_mtu_black_holes, scene.ipv6 ? 1 : 2);
    assert_counter(path_mtu_reductions, 0);
}

script(timeouts_of_a_segment_that_fits_suspect_nothing)
{
    establish_with(PACKET(SYN, .mss = 9000));
    app_write(mss(1280));
    assert_int_equal(ignore_for(5000), 5);
    assert_status(path_mtu, 1500);
}

static void leave_recovery(void)
{
    acknowledge_everything();
    app_write(1);
    acknowledge_everything();
    assert_status(path_mtu, 1280);
}

static void lower_by_icmp(void)
{
    send_full_segments(1, true);
    too_big(1280);
    leave_recovery();
}

/* Queues a probe's worth and three segments more, less `short_by`. True if a probe leaves. */
static bool probes(uint32_t short_by)
{
    CONNECTION->congestion.window = 10;
    app_write(mss(1500) + 3 * mss(1280) - short_by);
    ignore_for(0);
    if (CONNECTION->flight->head->length == mss(1500))
        return true;
    acknowledge_everything();
    return false;
}

/* Sends enough for a probe, and gives the size of the first packet. */
static uint32_t first_packet_after(uint64_t seconds)
{
    expect_silence(seconds * COARSE_SECOND);
    CONNECTION->congestion.window = 10;
    app_write(4 * mss(1500));
    ignore_for(0);
    return CONNECTION->flight->head->length + 1500 - mss(1500);
}

static void expect_probe_after(uint64_t seconds)
{
    expect_silence((seconds - 1) * COARSE_SECOND);
    assert_false(probes(0));
    expect_silence(COARSE_SECOND);
    assert_false(probes(1));
    assert_true(probes(0));
}

static void lose_the_probe(void)
{
    uint32_t first = CONNECTION->snd_una - scene.host_iss[0];
    peer_acks(first, {first + mss(1500), 1 + scene.written[0]});
    expect(BYTES(first, mss(1280)));
    leave_recovery();
}

script(probes_after_a_black_hole_back_off_until_one_gets_through)
{
    send_full_segments(1, true);
    expect_after(300, BYTES(1, mss(1500)));
    expect_after(300, BYTES(1, mss(1500)));
    expect_after(600, BYTES(1, mss(1500)));
    expect_after(1200, BYTES(1, mss(1280)));
    leave_recovery();
    for (unsigned round = 0; round < 11; round++) {
        expect_probe_after(min_u32(1U << round, 512));
        lose_the_probe();
    }
    expect_probe_after(512);
    assert_counter(path_mtu_restored, 0);
    acknowledge_everything();
    assert_counter(path_mtu_restored, 1);
    assert_status(path_mtu, 1500);
    assert_status(mss, mss(1500));
}

/* RFC 1191 §3 */
script(probe_that_draws_an_error_goes_again_in_pieces)
{
    lower_by_icmp();
    for (int round = 0; round < 2; round++) {
        expect_probe_after(512);
        uint32_t first = CONNECTION->snd_una - scene.host_iss[0];
        too_big(round ? 1280 : 0);
        expect(BYTES(first, mss(1280)));
        expect(BYTES(first + mss(1280), 220));
        expect_silence(0);
        leave_recovery();
    }
    assert_counter(path_mtu_reductions, 1);
    assert_status(slow_start_threshold, NO_THRESHOLD);
}

script(error_outranks_the_ack_of_a_probe)
{
    lower_by_icmp();
    expect_probe_after(512);
    too_big(1280);
    peer_acks(1 + scene.written[0]);
    assert_status(path_mtu, 1280);
}

script(probe_must_fit_the_window)
{
    lower_by_icmp();
    expect_silence(512ULL * COARSE_SECOND);
    uint32_t first = 1 + scene.written[0];
    app_write(20000);
    inject(ACK, .seq = 1, .ack = first, .window = (int)mss(1500) - 1);
    expect(BYTES(first, mss(1280)));
    inject(ACK, .seq = 1, .ack = first + mss(1280), .window = (int)mss(1500));
    expect(BYTES(first + mss(1280), mss(1500)));
}

script(no_probe_before_a_recovery_has_settled)
{
    send_full_segments(1, true);
    too_big(1280);
    acknowledge_everything();
    expect_silence(512ULL * COARSE_SECOND);
    assert_false(probes(0));
    assert_true(probes(0));
}

script(no_probe_once_the_link_is_as_narrow)
{
    lower_by_icmp();
    expect_silence(512ULL * COARSE_SECOND);
    tcp_set_mtu(scene.stack, 1280);
    assert_false(probes(0));
    assert_counter(path_mtu_restored, 0);
}

script(recovery_for_size_has_a_timeout_and_no_loss_probe)
{
    establish_with(PACKET(SYN, .mss = 9000, .sack = true));
    app_write(10);
    expect(BYTES(1, 10));
    app_write(mss(1500));
    ignore_for(0);
    too_big(1400);
    assert_int_equal(ignore_for(0), 2);
    expect_after_us(300000, BYTES(1, 10));
}

script(recovery_for_size_gives_room_with_an_event)
{
    send_full_segments(1, false);
    CONNECTION->congestion.window = 40;
    app_write(88000);
    assert_false(had_event(0) || tcp_is_writable(CONNECTION));
    too_big(1400);
    assert_true(had_event(0) && tcp_is_writable(CONNECTION));
}

script(only_timeouts_in_a_row_count)
{
    send_full_segments(2, false);
    ignore_for(1000);
    assert_counter(retransmission_timeouts, 2);
    peer_acks(1 + mss(1500));
    ignore_for(4000);
    assert_counter(retransmission_timeouts, 4);
    assert_status(path_mtu, 1500);
}

script(black_hole_is_probed_soon_whatever_errors_came_around_it)
{
    send_full_segments(1, true);
    too_big(1400);
    ignore_for(2200);
    assert_counter(path_mtu_black_holes, 1);
    too_big(1400);
    leave_recovery();
    assert_int_equal(first_packet_after(1), 1400);
}

script(error_after_a_probe_got_through_is_about_the_new_size)
{
    lower_by_icmp();
    expect_probe_after(512);
    peer_acks(CONNECTION->snd_una - scene.host_iss[0] + mss(1500));
    too_big(0);
    assert_status(path_mtu, scene.ipv6 ? 1280 : 1492);
}

static void settle(void)
{
    acknowledge_everything();
    app_write(1);
    acknowledge_everything();
}

script(narrow_path_gets_its_size_back_after_an_outage)
{
    send_full_segments(1, true);
    too_big(1492);
    ignore_for(10000);
    assert_status(path_mtu, scene.ipv6 ? 1280 : 576);
    settle();
    if (!scene.ipv6) {
        assert_int_equal(first_packet_after(1), 1280);
        settle();
        assert_status(path_mtu, 1280);
        assert_int_equal(first_packet_after(2), 1500);
        too_big(1492);
        assert_status(path_mtu, 1280);
        settle();
    }
    assert_int_equal(first_packet_after(1), 1492);
    settle();
    assert_status(path_mtu, 1492);
}

/* RFC 1191 §3: the error itself raises nothing, and no larger size is tried for minutes. */
script(error_about_a_probe_names_the_next_size_to_try)
{
    lower_by_icmp();
    expect_probe_after(512);
    too_big(1400);
    assert_status(path_mtu, 1280);
    leave_recovery();
    assert_int_equal(first_packet_after(1), 1400);
    settle();
    assert_status(path_mtu, 1400);
    assert_int_equal(first_packet_after(500), 1400);
    settle();
    assert_int_equal(first_packet_after(12), 1500);
    settle();
    assert_status(path_mtu, 1500);
}

script(error_that_a_probe_cannot_have_caused_names_nothing)
{
    lower_by_icmp();
    expect_probe_after(512);
    too_big(1500);
    leave_recovery();
    assert_int_equal(first_packet_after(500), 1280);
}
