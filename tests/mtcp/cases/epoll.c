/* SPDX-License-Identifier: MIT */
/* Events by level and by edge, and several sets. */
#include "fixture.h"

#include <fcntl.h>

static void out_repeats_by_level_and_not_by_edge(void **state)
{
    (void)state;
    int id = accept_link().id;
    watch(id, OUT);
    for (int i = 0; i < 3; i++)
        expect_event(id, OUT);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(control(epoll, MOD, id, OUT | EDGE), 0);
        expect_event(id, OUT);
        expect_no_event();
    }
}

static void each_arrival_is_one_edge(void **state)
{
    (void)state;
    struct link link = accept_link();
    watch(link.id, IN | EDGE);
    for (int i = 0; i < 2; i++) {
        socket_say(link.socket, "ab");
        expect_event(link.id, IN);
        assert_int_equal(mtcp_read(ctx, link.id, &(char){0}, 1), 1);
        expect_no_event();
    }
}

static void the_read_before_the_end_brings_another_edge(void **state)
{
    (void)state;
    struct link link = accept_link();
    /* The FIN rides on the data. */
    assert_int_equal(send(link.socket, "last", 4, MSG_MORE), 4);
    shutdown(link.socket, SHUT_WR);
    watch(link.id, IN | EDGE);
    expect_event(link.id, IN);
    expect(link.id, "last");
    expect_event(link.id, IN);
    expect(link.id, "");
    expect_no_event();
}

static void room_after_a_short_write_is_an_edge(void **state)
{
    (void)state;
    struct link link = accept_link();
    watch(link.id, OUT | EDGE);
    later(take_pattern, link.socket);
    for (ssize_t sent = 0; sent < LARGE;) {
        expect_event(link.id, OUT);
        ssize_t part = mtcp_write(ctx, link.id, pattern() + sent, LARGE - sent);
        assert_true(part > 0 || errno == EAGAIN);
        sent += part > 0 ? part : 0;
    }
    join_later();
}

static void two_sets_report_their_own_sockets(void **state)
{
    (void)state;
    struct mtcp_epoll_event events[4];
    struct link link = accept_link();
    int second = mtcp_epoll_create1(ctx, O_CLOEXEC);
    assert_true(peer_connect(rig.own_v4, PORT) >= 0);
    socket_say(link.socket, "x");
    watch(listener, IN);
    assert_int_equal(control(second, ADD, link.id, IN), 0);
    assert_fails(control(epoll, ADD, link.id, IN), EEXIST);
    for (int i = 0; i < 2; i++) {
        expect_event(listener, IN);
        assert_int_equal(mtcp_epoll_wait(ctx, second, events, 4, PATIENCE_MS), 1);
        assert_int_equal(events[0].data.sockid, link.id);
    }
    assert_int_equal(mtcp_close(ctx, second), 0);
    assert_int_equal(control(epoll, DEL, listener, 0), 0);
    watch(link.id, IN);
    expect_event(link.id, IN);
}

static void a_reused_id_has_none_of_the_old_events(void **state)
{
    (void)state;
    struct mtcp_epoll_event event;
    open_context((struct mtcp_conf){.max_concurrency = 3});
    struct link old = accept_link();
    socket_say(old.socket, "x");
    EVENTUALLY(unread(old.id) == 1);
    watch(old.id, IN | OUT);
    /* Its OUT stays behind. */
    assert_int_equal(mtcp_epoll_wait(ctx, epoll, &event, 1, 0), 1);
    assert_int_equal(mtcp_close(ctx, old.id), 0);

    assert_int_equal(new_stream(), old.id);
    watch(old.id, IN | OUT);
    expect_no_event();
    mtcp_close(ctx, old.id);
    assert_int_equal(accept_link().id, old.id);
    watch(old.id, IN);
    expect_no_event();
}

static void a_small_array_loses_no_edge(void **state)
{
    (void)state;
    enum {
        LINKS = 5
    };
    for (int capacity = 1; capacity <= 3; capacity++) {
        uint32_t seen[32] = {0};
        for (int i = 0; i < LINKS; i++) {
            struct link link = accept_link();
            socket_say(link.socket, "x");
            EVENTUALLY(unread(link.id) == 1);
            watch(link.id, IN | OUT | EDGE);
        }
        for (int distinct = 0; distinct < 2 * LINKS;) {
            struct mtcp_epoll_event events[3];
            int count = mtcp_epoll_wait(ctx, epoll, events, capacity, PATIENCE_MS);
            assert_in_range(count, 1, capacity);
            for (int i = 0; i < count; i++) {
                distinct += !(seen[events[i].data.sockid] & events[i].events);
                seen[events[i].data.sockid] |= events[i].events;
            }
        }
    }
}

static void a_wait_lasts_for_its_time_out(void **state)
{
    (void)state;
    watch(accept_link().id, IN);
    int64_t start = now_ms();
    expect_no_event();
    assert_true(now_ms() - start >= 50);
}

static void arguments_are_checked(void **state)
{
    (void)state;
    struct mtcp_epoll_event event;
    assert_fails(mtcp_epoll_create(ctx, 0), EINVAL);
    assert_fails(mtcp_epoll_create1(ctx, 1), EINVAL);
    assert_fails(mtcp_epoll_wait(ctx, listener, &event, 1, 0), EINVAL);
    assert_fails(mtcp_epoll_wait(ctx, epoll, NULL, 1, 0), EINVAL);
    assert_fails(mtcp_epoll_wait(ctx, epoll, &event, 0, 0), EINVAL);
    assert_fails(mtcp_epoll_ctl(ctx, epoll, ADD, listener, NULL), EINVAL);
    assert_fails(control(listener, ADD, listener, IN), EINVAL);
    assert_fails(control(epoll, ADD, 10000, IN), EBADF);
    assert_fails(control(epoll, DEL, listener, IN), ENOENT);
    assert_int_equal(control(epoll, ADD, 9999, IN), 0);
    assert_int_equal(control(epoll, 77, listener, IN), 0);
    assert_string_equal(EventToString(RDHUP), "RDHUP");
    assert_null(EventToString(IN | OUT));
    for (int i = 1; i < 255; i++)
        assert_true(mtcp_epoll_create(ctx, 1) >= 0);
    assert_fails(mtcp_epoll_create(ctx, 1), ENFILE);
}

int run_epoll_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(out_repeats_by_level_and_not_by_edge),
        CASE(each_arrival_is_one_edge),
        CASE(the_read_before_the_end_brings_another_edge),
        CASE(room_after_a_short_write_is_an_edge),
        CASE(two_sets_report_their_own_sockets),
        CASE(a_reused_id_has_none_of_the_old_events),
        CASE(a_small_array_loses_no_edge),
        CASE(a_wait_lasts_for_its_time_out),
        CASE(arguments_are_checked),
    };
    return cmocka_run_group_tests(cases, start_library, stop_library);
}
