/* SPDX-License-Identifier: MIT */
/* The listing of a stack's entries. */
#include "scripted/peer.h"
#include "tcp/survey.h"

enum {
    SLICE = 16,
    FIRST_PORT = 1000,
    MANY = 6000
};

static struct tcp_sighting only_sighting(void)
{
    struct tcp_sighting slice[SLICE];
    struct tcp_sighting found = {0};
    unsigned total = 0;
    for (uint64_t cursor = 0; cursor < TCP_SURVEY_END;) {
        unsigned count = tcp_survey(scene.stack, &cursor, slice, SLICE);
        found = count > 0 ? slice[0] : found;
        total += count;
    }
    assert_int_equal(total, 1);
    struct flow flow = flow_number(0);
    assert_true(flow_equal(&found.status.flow, &flow));
    return found;
}

#define assert_seen(field, value) assert_int_equal(only_sighting().field, value)
#define assert_timer(kind, ms, count)                                               \
    do {                                                                            \
        assert_seen(timer, TCP_TIMER_##kind);                                       \
        assert_seen(retries, count);                                                \
        assert_in_range(only_sighting().deadline - scene.now, MILLISECONDS((ms)-2), \
                        MILLISECONDS((ms) + 3));                                    \
    } while (0)

script(a_passive_open_is_seen_in_each_step)
{
    app_listen(7);
    inject(SYN, .mss = 1000, .sack = true, .scale = 3);
    expect(SYN | ACK, .ack = 1);
    assert_seen(status.state, TCP_STATE_HALF_OPEN);
    assert_seen(status.sack, true);
    assert_seen(status.timestamps, false);
    assert_timer(RETRANSMIT, 1000, 0);
    expect_after(1000, SYN | ACK, .ack = 1);
    assert_timer(RETRANSMIT, 2000, 1);

    inject(ACK, .seq = 1, .ack = 1, .window = 100);
    assert_seen(status.state, TCP_STATE_ESTABLISHED);
    assert_seen(awaits_accept, true);
    assert_seen(timer, TCP_TIMER_NONE);
    assert_seen(send_scale, 3);
    assert_seen(receive_scale, RECEIVE_WINDOW_SCALE);
    assert_seen(send_window, 800);
    assert_seen(receive_window, UINT16_MAX);
    struct tcp_listener_status listener = tcp_listener_status(scene.listener);
    assert_int_equal(listener.port, HOST_PORT);
    assert_int_equal(listener.queued, 1);
    assert_int_equal(listener.backlog, 7);

    app_accept(0);
    assert_seen(awaits_accept, false);
    assert_int_equal(tcp_listener_status(scene.listener).queued, 0);
}

script(an_unanswered_syn_counts_its_retries)
{
    app_connect(0);
    expect(SYN);
    expect_after(1000, SYN);
    assert_seen(status.state, TCP_STATE_SYN_SENT);
    assert_timer(RETRANSMIT, 2000, 1);
    app_abort();
}

script(the_timers_of_a_flight_are_told_apart)
{
    establish_with_sack();
    assert_seen(rtt_variation, host_status().smoothed_rtt / 2);
    app_write(3000);
    assert_seen(unsent, 3000);
    expect_segments(1, 3);
    assert_seen(unsent, 0);
    assert_timer(LOSS_PROBE, 200, 0);
    expect_silence(100);
    peer_acks(1, {1001, 2001});
    assert_timer(REORDERING, 25, 0);
    expect_after(25, DATA(1));
    assert_seen(timer, TCP_TIMER_RETRANSMIT);
    app_abort();
}

script(a_shut_window_and_an_idle_peer_are_probed)
{
    establish();
    configure(keepalive_idle, 10);
    configure(keepalive, true);
    assert_timer(KEEPALIVE, 10000, 0);
    expect_after(10000, ACK, .seq = 0, .ack = 1);
    assert_timer(KEEPALIVE, 75000, 1);

    inject(ACK, .seq = 1, .ack = 1, .window = SHUT);
    app_write(10);
    expect_silence(0);
    assert_timer(PERSIST, 300, 0);
    app_abort();
}

script(a_closed_connection_is_seen_until_it_has_gone)
{
    establish_with_sack_and_stamps();
    assert_seen(is_orphan, false);
    app_close();
    expect(FIN | ACK, .seq = 1, .ack = 1);
    inject(ACK, .seq = 1, .ack = 2, .stamp = 2000);
    assert_seen(status.state, TCP_STATE_FIN_WAIT_2);
    assert_seen(is_orphan, true);
    assert_timer(GIVE_UP, 60000, 0);

    inject(FIN | ACK, .seq = 1, .ack = 2, .stamp = 2000);
    expect(ACK, .seq = 2, .ack = 2);
    assert_seen(status.state, TCP_STATE_TIME_WAIT);
    assert_seen(status.timestamps, true);
    assert_seen(timer, TCP_TIMER_TIME_WAIT);
    assert_in_range(only_sighting().deadline - scene.now, SECONDS(60), SECONDS(65));
}

script(the_connection_limit_is_told)
{
    assert_true(tcp_connection_limit(scene.stack) > 0);
    scene.config.max_connections = 5;
    restart_host();
    assert_int_equal(tcp_connection_limit(scene.stack), 5);
}

static struct tcp_connection *many[MANY];
static unsigned times_seen[MANY];

static void open_one(unsigned number)
{
    struct flow flow = flow_number(0);
    flow.remote_port = (uint16_t)(FIRST_PORT + number);
    assert_int_equal(tcp_connect(scene.stack, &flow, number, &many[number]), 0);
    times_seen[number] = 0;
}

static unsigned take_slice(uint64_t *cursor, unsigned capacity)
{
    struct tcp_sighting slice[SLICE];
    unsigned count = tcp_survey(scene.stack, cursor, slice, capacity);
    assert_in_range(count, 0, capacity);
    for (unsigned i = 0; i < count; i++)
        times_seen[slice[i].status.flow.remote_port - FIRST_PORT]++;
    return count;
}

script(while_the_table_grows_no_flow_is_missed_or_seen_twice)
{
    enum {
        LASTING = 700
    };
    unsigned opened = 0;
    while (opened < LASTING)
        open_one(opened++);

    for (uint64_t cursor = 0; cursor < TCP_SURVEY_END;) {
        take_slice(&cursor, SLICE);
        for (unsigned i = 0; i < 37 && opened < MANY; i++)
            open_one(opened++);
    }
    assert_true(table_bucket_count(&scene.stack->table) > 4096);
    for (unsigned number = 0; number < opened; number++) {
        assert_in_range(times_seen[number], number < LASTING, 1);
        tcp_abort(scene.stack, many[number]);
    }
}

script(a_slice_is_bounded_in_an_empty_table_and_in_a_long_chain)
{
    uint64_t cursor = 0;
    assert_int_equal(take_slice(&cursor, SLICE), 0);
    assert_int_equal(cursor, TCP_SURVEY_END / table_bucket_count(&scene.stack->table) * SLICE);

    unsigned total = 0;
    unsigned buckets_in_use = 0;
    for (unsigned number = 0; number < MANY; number++)
        open_one(number);
    for (uint32_t bucket = 0; bucket < table_bucket_count(&scene.stack->table); bucket++)
        buckets_in_use += scene.stack->table.buckets[bucket] != NULL;
    for (cursor = 0; cursor < TCP_SURVEY_END;)
        total += take_slice(&cursor, 1);
    assert_int_equal(total, buckets_in_use);
    for (unsigned number = 0; number < MANY; number++)
        tcp_abort(scene.stack, many[number]);
}
