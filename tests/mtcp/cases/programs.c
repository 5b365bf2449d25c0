/* SPDX-License-Identifier: MIT */
/* What the programs that come with mTCP rely on. signals.c has their use of SIGINT. */
#include "fixture.h"

#include <linux/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

static void ids_stay_below_a_limit_set_after_init(void **state)
{
    (void)state;
    open_context((struct mtcp_conf){.max_concurrency = 3});
    for (int i = 0; i < 5; i++) {
        struct link link = accept_link();
        assert_int_equal(link.id, 2);
        assert_fails(mtcp_socket(ctx, AF_INET, SOCK_STREAM, 0), ENFILE);
        assert_int_equal(mtcp_close(ctx, link.id), 0);
    }
}

static void a_closed_id_is_reused_last_and_fails_harmlessly(void **state)
{
    (void)state;
    char byte;
    open_context((struct mtcp_conf){.max_concurrency = 5});
    struct link link = accept_link();
    assert_int_equal(mtcp_close(ctx, link.id), 0);
    assert_fails(mtcp_read(ctx, link.id, &byte, 1), EBADF);
    assert_fails(mtcp_write(ctx, link.id, &byte, 1), EBADF);
    assert_fails(mtcp_close(ctx, link.id), EBADF);
    assert_fails(control(epoll, MOD, link.id, IN), ENOENT);

    assert_int_equal(new_stream(), 3);
    mtcp_close(ctx, 3);
    assert_int_equal(new_stream(), 4);
    assert_int_equal(new_stream(), link.id);
    assert_int_equal(new_stream(), 3);
}

static void out_is_reported_alone(void **state)
{
    (void)state;
    struct link link = accept_link();
    watch(link.id, OUT | MTCP_EPOLLWRNORM | MTCP_EPOLLHUP | RDHUP);
    expect_event(link.id, OUT);
    shutdown(link.socket, SHUT_WR);
    EVENTUALLY(mtcp_read(ctx, link.id, &(char){0}, 1) == 0);
    expect_event(link.id, OUT);
}

static void in_and_out_are_separate_entries(void **state)
{
    (void)state;
    struct mtcp_epoll_event events[4];
    struct link link = accept_link();
    socket_say(link.socket, "x");
    EVENTUALLY(unread(link.id) == 1);
    watch(link.id, IN | OUT);
    assert_int_equal(mtcp_epoll_wait(ctx, epoll, events, 4, 0), 2);
    assert_int_equal(events[0].events, IN);
    assert_int_equal(events[1].events, OUT);
}

static unsigned data_segments_received(int socket)
{
    struct tcp_info info;
    socklen_t size = sizeof(info);
    assert_int_equal(getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size), 0);
    return info.tcpi_data_segs_in;
}

/* If the program is held up between two writes the standby may send the first, as mTCP would. */
static void consecutive_writes_are_sent_together(void **state)
{
    (void)state;
    enum {
        REPLIES = 50
    };
    struct link link = accept_link();
    watch(link.id, IN);
    for (int i = 0; i < REPLIES; i++) {
        socket_say(link.socket, "get");
        expect_event(link.id, IN);
        expect(link.id, "get");
        put(link.id, "header");
        put(link.id, "body");
        mtcp_epoll_wait(ctx, epoll, &(struct mtcp_epoll_event){0}, 1, 0);
        socket_expect(link.socket, "headerbody");
    }
    assert_in_range(data_segments_received(link.socket), REPLIES, REPLIES * 3 / 2);
}

static void a_header_is_accepted_whole_after_a_reset(void **state)
{
    (void)state;
    struct link link = accept_link();
    watch(link.id, IN);
    socket_say(link.socket, "get");
    expect_event(link.id, IN);
    expect(link.id, "get");
    reset_by_peer(link);
    assert_int_equal(mtcp_write(ctx, link.id, pattern(), 150), 150);
}

static void unread_data_is_reported_again(void **state)
{
    (void)state;
    char bytes[1024];
    struct link link = accept_link();
    watch(link.id, IN);
    assert_int_equal(send(link.socket, pattern(), 3000, 0), 3000);
    EVENTUALLY(unread(link.id) == 3000);
    for (int left = 3000; left > 0; left -= 1024) {
        expect_event(link.id, IN);
        assert_int_equal(mtcp_read(ctx, link.id, bytes, 1024), left < 1024 ? left : 1024);
    }
    expect_no_event();
}

static void an_ignored_out_event_starves_no_other(void **state)
{
    (void)state;
    struct link ignored = accept_link();
    struct link other = accept_link();
    struct mtcp_epoll_event event = {0};
    watch(ignored.id, OUT);
    watch(other.id, IN);
    socket_say(other.socket, "x");
    EVENTUALLY(mtcp_epoll_wait(ctx, epoll, &event, 1, 0) == 1 && event.data.sockid == other.id);
}

static void writes_alone_complete_a_connect(void **state)
{
    (void)state;
    int server;
    int id = new_stream();
    mtcp_setsock_nonblock(ctx, id);
    assert_fails(connect_peer(id, peer_server(&server)), EINPROGRESS);
    for (int64_t end = now_ms() + PATIENCE_MS; mtcp_write(ctx, id, "x", 1) < 0;)
        assert_true(errno == ENOTCONN && now_ms() < end);
    int socket = accept(server, NULL, NULL);
    socket_expect(socket, "x");
    close(socket);
}

static void registration_counts_before_and_after_listen_or_connect(void **state)
{
    (void)state;
    int server;
    uint16_t port = peer_server(&server);
    for (int early = 0; early < 2; early++) {
        int id = new_stream();
        mtcp_setsock_nonblock(ctx, id);
        if (early)
            watch(id, OUT);
        expect_no_event();
        assert_fails(connect_peer(id, port), EINPROGRESS);
        int socket = accept(server, NULL, NULL);
        if (!early)
            watch(id, OUT);
        expect_event(id, OUT);
        mtcp_abort(ctx, id);
        close(socket);
    }
    int id = new_stream();
    watch(id, IN);
    expect_no_event();
    assert_int_equal(bind_to(id, "0.0.0.0", PORT + 1), 0);
    assert_int_equal(mtcp_listen(ctx, id, 1), 0);
    assert_true(peer_connect(rig.own_v4, PORT + 1) >= 0);
    expect_event(id, IN);
}

static void a_blocking_socket_in_an_epoll_set_does_not_block(void **state)
{
    (void)state;
    struct link link = accept_blocking();
    watch(link.id, IN);
    assert_fails(mtcp_read(ctx, link.id, &(char){0}, 1), EAGAIN);
    assert_in_range(mtcp_write(ctx, link.id, pattern(), LARGE), 1, LARGE - 1);
    socket_say(link.socket, "x");
    expect_event(link.id, IN);
}

static void only_real_events_are_written(void **state)
{
    (void)state;
    static struct mtcp_epoll_event events[64];
    static const struct mtcp_epoll_event untouched[63];
    watch(accept_link().id, OUT);
    assert_int_equal(mtcp_epoll_wait(ctx, epoll, events, 30000, -1), 1);
    assert_int_equal(memcmp((char *)(events + 1), (const char *)untouched, sizeof(untouched)), 0);
}

static void a_second_connect_gives_eisconn(void **state)
{
    (void)state;
    int server;
    uint16_t port = peer_server(&server);
    int id = new_stream();
    mtcp_setsock_nonblock(ctx, id);
    assert_fails(connect_peer(id, port), EINPROGRESS);
    watch(id, OUT);
    expect_event(id, OUT);
    assert_fails(connect_peer(id, port), EISCONN);
    assert_int_equal(socket_error(id), 0);
}

static void registrations_take_linuxs_constants_and_keep_their_pointer(void **state)
{
    struct mtcp_epoll_event event = {EPOLLOUT, {.ptr = state}};
    struct mtcp_epoll_event got;
    int id = accept_link().id;
    assert_int_equal(mtcp_epoll_ctl(ctx, epoll, EPOLL_CTL_ADD, id, &event), 0);
    assert_fails(control(epoll, EPOLL_CTL_ADD, id, EPOLLIN), EEXIST);
    assert_int_equal(mtcp_epoll_wait(ctx, epoll, &got, 1, -1), 1);
    assert_ptr_equal(got.data.ptr, state);
    assert_int_equal(mtcp_epoll_ctl(ctx, epoll, EPOLL_CTL_DEL, id, NULL), 0);
    expect_no_event();
}

static void core_n_is_cpu_n(void **state)
{
    (void)state;
    cpu_set_t allowed;
    assert_int_equal(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed)) {
            assert_int_equal(mtcp_core_affinitize(cpu), 0);
            assert_int_equal(sched_getcpu(), cpu);
        }
    }
    assert_fails(mtcp_core_affinitize(-1), EINVAL);
    assert_fails(mtcp_core_affinitize(CPU_SETSIZE), EINVAL);
    assert_int_equal(sched_setaffinity(0, sizeof(allowed), &allowed), 0);
}

#define KEEPS_ERRNO(call)              \
    do {                               \
        errno = EDOM;                  \
        call;                          \
        assert_int_equal(errno, EDOM); \
    } while (0)

static void successful_calls_leave_errno_alone(void **state)
{
    int server;
    int id;
    struct address peer = address_of(rig.peer_v4, PORT);
    tear_down(state);
    KEEPS_ERRNO(mtcp_destroy());
    KEEPS_ERRNO(mtcp_init(configuration));
    KEEPS_ERRNO(set_up(state));
    KEEPS_ERRNO(mtcp_init_rss(ctx, INADDR_ANY, 1, peer.v4.sin_addr.s_addr, peer.v4.sin_port));
    uint16_t port = peer_server(&server);
    KEEPS_ERRNO(connect_peer(new_stream(), port));
    socket_say(peer_connect(rig.own_v4, PORT), "x");
    KEEPS_ERRNO(id = mtcp_accept(ctx, listener, NULL, NULL));
    KEEPS_ERRNO(expect(id, "x"));
    KEEPS_ERRNO(put(id, "y"));
    KEEPS_ERRNO(expect_no_event());
    KEEPS_ERRNO(mtcp_close(ctx, id));
}

static ssize_t queued;

static void read_to_the_end(int socket)
{
    socket_expect_pattern(socket, queued);
    assert_int_equal(recv(socket, &(char){0}, 1, 0), 0);
}

static void closing_data_outlives_the_context_and_the_library(void **state)
{
    (void)state;
    open_context((struct mtcp_conf){.sndbuf_size = LARGE});
    struct link link = accept_link();
    queued = mtcp_write(ctx, link.id, pattern(), LARGE);
    assert_true(queued > 0);
    assert_int_equal(mtcp_close(ctx, link.id), 0);
    mtcp_destroy_context(ctx);
    ctx = NULL;
    later(read_to_the_end, link.socket);
    mtcp_destroy();
    join_later();
    assert_int_equal(mtcp_init(configuration), 0);
}

static void the_first_epoll_id_is_0_and_safe_to_pass_to_close(void **state)
{
    (void)state;
    assert_int_equal(epoll, 0);
    int input = dup(0);
    close(epoll);
    struct link link = accept_link();
    watch(link.id, OUT);
    expect_event(link.id, OUT);
    tear_down(state);
    dup2(input, 0);
    close(input);
}

static void the_usual_backlog_is_accepted_under_any_limit(void **state)
{
    (void)state;
    open_context((struct mtcp_conf){.max_concurrency = 3});
    int id = new_stream();
    assert_int_equal(bind_to(id, "0.0.0.0", PORT + 1), 0);
    assert_fails(mtcp_listen(ctx, id, 0), EINVAL);
    assert_fails(mtcp_listen(ctx, id, 4097), EINVAL);
    assert_int_equal(mtcp_listen(ctx, id, 4096), 0);
}

static void garbage_in_sin_zero_and_null_pointers_are_fine(void **state)
{
    (void)state;
    int server;
    struct address own = address_of(rig.own_v4, PORT + 1);
    struct address peer = address_of(rig.peer_v4, peer_server(&server));
    memset(own.v4.sin_zero, 0xa5, sizeof(own.v4.sin_zero));
    memset(peer.v4.sin_zero, 0xa5, sizeof(peer.v4.sin_zero));
    assert_int_equal(mtcp_connect(ctx, new_stream(), &peer.any, peer.length), 0);
    int id = new_stream();
    assert_int_equal(mtcp_bind(ctx, id, &own.any, own.length), 0);
    assert_int_equal(mtcp_listen(ctx, id, 2), 0);
    for (int i = 0; i < 2; i++) {
        assert_true(peer_connect(rig.own_v4, PORT + 1) >= 0);
        assert_true(mtcp_accept(ctx, id, i ? &own.any : NULL, i ? NULL : &own.length) >= 0);
    }
}

static long resident_mib(void)
{
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(fgets(text, sizeof(text), file));
    fclose(file);
    return strtol(text + strcspn(text, " "), NULL, 10) * getpagesize() >> 20;
}

static void buffers_take_memory_only_when_used(void **state)
{
    (void)state;
    long before = resident_mib();
    open_context((struct mtcp_conf){
        .max_num_buffers = 10000, .rcvbuf_size = 6 << 20, .sndbuf_size = 4 << 20});
    for (int i = 0; i < 50; i++)
        put(accept_link().id, "x");
    assert_true(resident_mib() - before < 32);
}

int run_program_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(ids_stay_below_a_limit_set_after_init),
        CASE(a_closed_id_is_reused_last_and_fails_harmlessly),
        CASE(out_is_reported_alone),
        CASE(in_and_out_are_separate_entries),
        CASE(consecutive_writes_are_sent_together),
        CASE(a_header_is_accepted_whole_after_a_reset),
        CASE(unread_data_is_reported_again),
        CASE(an_ignored_out_event_starves_no_other),
        CASE(writes_alone_complete_a_connect),
        CASE(registration_counts_before_and_after_listen_or_connect),
        CASE(a_blocking_socket_in_an_epoll_set_does_not_block),
        CASE(only_real_events_are_written),
        CASE(a_second_connect_gives_eisconn),
        CASE(registrations_take_linuxs_constants_and_keep_their_pointer),
        CASE(core_n_is_cpu_n),
        CASE(successful_calls_leave_errno_alone),
        CASE(closing_data_outlives_the_context_and_the_library),
        CASE(the_first_epoll_id_is_0_and_safe_to_pass_to_close),
        CASE(the_usual_backlog_is_accepted_under_any_limit),
        CASE(garbage_in_sin_zero_and_null_pointers_are_fine),
        CASE(buffers_take_memory_only_when_used),
    };
    return cmocka_run_group_tests(cases, start_library, stop_library);
}
