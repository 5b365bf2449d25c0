/* SPDX-License-Identifier: MIT */
/* The socket calls, their errors, and how connections end. */
#include "fixture.h"

#include <sys/ioctl.h>

static void calls_check_the_context_and_the_id(void **state)
{
    (void)state;
    char byte = 0;
    assert_fails(mtcp_read(NULL, 0, &byte, 1), EINVAL);
    assert_fails(mtcp_accept(NULL, 0, NULL, NULL), EINVAL);
    assert_fails(mtcp_init_rss(NULL, INADDR_ANY, 1, 1, 1), EACCES);
    assert_fails(mtcp_read(ctx, -1, &byte, 1), EBADF);
    assert_fails(mtcp_read(ctx, 10000, &byte, 1), EBADF);
    assert_fails(mtcp_read(ctx, epoll, &byte, 1), ENOTSOCK);
    assert_fails(mtcp_write(ctx, listener, &byte, 1), ENOTSOCK);
    assert_fails(mtcp_accept(ctx, 9, NULL, NULL), EINVAL);
    assert_fails(mtcp_accept(ctx, epoll, NULL, NULL), EINVAL);
    assert_fails(mtcp_socket(ctx, AF_INET6, SOCK_STREAM, 0), EAFNOSUPPORT);
    assert_fails(mtcp_socket(ctx, AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), EINVAL);
    assert_null(mtcp_create_context(0));
    assert_null(mtcp_create_context(1));
}

static void a_fresh_stream_has_no_connection(void **state)
{
    (void)state;
    int value = 0;
    int id = new_stream();
    struct address address = address_of("fd00::2", PORT);
    assert_fails(mtcp_read(ctx, id, (char *)&value, 1), ENOTCONN);
    assert_fails(mtcp_write(ctx, id, "x", 1), ENOTCONN);
    assert_fails(mtcp_socket_ioctl(ctx, id, FIONREAD, &value), EBADF);
    assert_fails(mtcp_getsockopt(ctx, id, SOL_SOCKET, SO_ERROR, &value, NULL), EBADF);
    assert_fails(mtcp_getsockopt(ctx, id, SOL_SOCKET, SO_RCVBUF, &value, NULL), ENOSYS);
    assert_int_equal(mtcp_setsockopt(ctx, id, 12345, 678, &value, sizeof(value)), 0);
    assert_fails(mtcp_getpeername(ctx, id, &address.any, &address.length), ENOTCONN);
    assert_fails(mtcp_connect(ctx, id, NULL, 0), EFAULT);
    assert_fails(mtcp_connect(ctx, id, &address.any, address.length), EAFNOSUPPORT);
    assert_fails(mtcp_bind(ctx, id, &address.any, address.length), EINVAL);
    address = address_of("198.19.0.1", PORT);
    assert_fails(mtcp_connect(ctx, id, &address.any, address.length), EINVAL);
    assert_fails(mtcp_init_rss(ctx, INADDR_ANY, 1, address.v4.sin_addr.s_addr, 1), EINVAL);
    assert_fails(mtcp_close(ctx, id), ENOTCONN);
    assert_fails(mtcp_close(ctx, id), EBADF);
}

static void a_port_is_free_again_once_its_listener_is_closed(void **state)
{
    (void)state;
    struct link link = accept_link();
    int id = new_stream();
    assert_int_equal(bind_to(id, rig.own_v4, PORT), 0);
    assert_fails(bind_to(id, rig.own_v4, PORT), EINVAL);
    assert_fails(mtcp_listen(ctx, id, 1), EADDRINUSE);
    assert_int_equal(mtcp_close(ctx, listener), 0);
    listener = new_stream();
    assert_int_equal(bind_to(listener, "0.0.0.0", PORT), 0);
    assert_int_equal(mtcp_listen(ctx, listener, 1), 0);
    accept_link();
    put(link.id, "still here");
    socket_expect(link.socket, "still here");
}

static void assert_address(const struct address *got, const struct address *wanted)
{
    assert_int_equal(got->length, sizeof(struct sockaddr_in));
    assert_memory_equal(&got->v4, &wanted->v4, sizeof(struct sockaddr_in));
}

static void both_ends_addresses_are_given(void **state)
{
    (void)state;
    struct address own = address_of(rig.own_v4, PORT);
    struct address peer = own;
    struct address got = {.length = 1};
    getsockname(peer_connect(rig.own_v4, PORT), &peer.any, &peer.length);
    int id = mtcp_accept(ctx, listener, &got.any, &got.length);
    assert_address(&got, &peer);
    assert_int_equal(mtcp_getsockname(ctx, id, &got.any, &got.length), 0);
    assert_address(&got, &own);
    assert_int_equal(mtcp_getpeername(ctx, id, &got.any, &got.length), 0);
    assert_address(&got, &peer);
    assert_fails(mtcp_getpeername(ctx, id, &got.any, &(socklen_t){0}), EINVAL);
}

static void a_bound_stream_connects_from_its_address(void **state)
{
    (void)state;
    int server;
    int id = new_stream();
    struct address own = address_of(rig.own_v4, PORT + 2);
    struct address got = {.length = sizeof(got.storage)};
    assert_int_equal(mtcp_bind(ctx, id, &own.any, own.length), 0);
    assert_int_equal(connect_peer(id, peer_server(&server)), 0);
    close(accept(server, &got.any, &got.length));
    assert_address(&got, &own);
}

static void a_refused_connect_is_an_error_event(void **state)
{
    (void)state;
    int id = new_stream();
    mtcp_setsock_nonblock(ctx, id);
    assert_fails(connect_peer(id, CLOSED_PORT), EINPROGRESS);
    watch(id, IN | OUT);
    expect_event(id, ERR);
    expect_event(id, ERR);
    assert_int_equal(socket_error(id), ECONNREFUSED);
    assert_int_equal(socket_error(id), 0);
    assert_fails(mtcp_write(ctx, id, "x", 1), ENOTCONN);
    assert_fails(connect_peer(id, CLOSED_PORT), ECONNREFUSED);
    assert_int_equal(control(epoll, MOD, id, OUT | EDGE), 0);
    expect_event(id, ERR);
    expect_no_event();
    assert_int_equal(mtcp_close(ctx, id), 0);
    expect_no_event();
}

static void a_handshake_under_way_shows(void **state)
{
    (void)state;
    int server;
    int error = 0;
    uint16_t port = peer_server(&server);
    socket_deafen(server, true);
    int id = new_stream();
    assert_int_equal(mtcp_socket_ioctl(ctx, id, FIONBIO, &(int){1}), 0);
    assert_fails(connect_peer(id, port), EINPROGRESS);
    assert_int_equal(mtcp_getsockopt(ctx, id, SOL_SOCKET, SO_ERROR, &error, NULL), -1);
    assert_int_equal(error, EINPROGRESS);
    assert_fails(connect_peer(id, port), EALREADY);
    assert_fails(mtcp_write(ctx, id, "x", 1), ENOTCONN);
    assert_fails(mtcp_close(ctx, id), 0);
    assert_fails(mtcp_close(ctx, id), EBADF);
}

static void peeking_shows_all_that_has_arrived(void **state)
{
    (void)state;
    static char got[60000];
    struct link link = accept_link();
    for (int at = 0; at < 50000; at += 10000) {
        assert_int_equal(send(link.socket, pattern() + at, 10000, 0), 10000);
        EVENTUALLY(unread(link.id) == at + 10000);
    }
    assert_int_equal(mtcp_recv(ctx, link.id, got, sizeof(got), MSG_PEEK), 50000);
    assert_memory_equal(got, pattern(), 50000);
    assert_int_equal(mtcp_recv(ctx, link.id, got, sizeof(got), 0), 50000);
    assert_fails(mtcp_recv(ctx, link.id, got, 1, MSG_PEEK), EAGAIN);
    assert_fails(mtcp_recv(ctx, link.id, got, 1, MSG_DONTWAIT), EINVAL);
}

static void vectors_skip_empty_parts_and_may_be_short(void **state)
{
    (void)state;
    char first[3] = "";
    char second[8] = "";
    struct link link = accept_link();
    const struct iovec out[] = {{"ab", 2}, {NULL, 0}, {"cde", 3}};
    const struct iovec in[] = {{NULL, 0}, {first, 2}, {second, 7}};
    assert_fails(mtcp_readv(ctx, link.id, in, 3), EAGAIN);
    assert_int_equal(mtcp_writev(ctx, link.id, out, 3), 5);
    socket_expect(link.socket, "abcde");
    socket_say(link.socket, "vwxyz");
    EVENTUALLY(unread(link.id) == 5);
    assert_fails(mtcp_read(ctx, link.id, first, 0), EAGAIN);
    assert_fails(mtcp_write(ctx, link.id, first, 0), EAGAIN);
    assert_int_equal(mtcp_readv(ctx, link.id, in, 3), 5);
    assert_string_equal(first, "vw");
    assert_string_equal(second, "xyz");

    const struct iovec large[] = {{(char *)pattern(), LARGE}, {"never", 5}};
    int taken = mtcp_writev(ctx, link.id, large, 2);
    assert_in_range(taken, 2048, LARGE - 1);
    mtcp_close(ctx, link.id);
    socket_expect_pattern(link.socket, taken);
    assert_int_equal(recv(link.socket, first, 1, 0), 0);
}

static void a_reset_reads_as_the_end_of_the_stream(void **state)
{
    (void)state;
    struct link link = accept_link();
    socket_say(link.socket, "last");
    EVENTUALLY(unread(link.id) == 4);
    watch(link.id, IN);
    reset_by_peer(link);
    expect_event(link.id, IN);
    expect(link.id, "last");
    expect_event(link.id, IN);
    expect(link.id, "");
    assert_int_equal(control(epoll, MOD, link.id, IN | RDHUP), 0);
    expect_event(link.id, RDHUP);
    assert_int_equal(control(epoll, MOD, link.id, 0), 0);
    expect_no_event();
    assert_int_equal(socket_error(link.id), ECONNRESET);
}

static void writes_after_a_reset_end_in_an_error_event(void **state)
{
    (void)state;
    struct link link = accept_link();
    reset_by_peer(link);
    watch(link.id, OUT | EDGE);
    expect_event(link.id, OUT);
    assert_in_range(mtcp_write(ctx, link.id, pattern(), LARGE), 2048, LARGE - 1);
    expect_event(link.id, ERR);
    assert_fails(mtcp_write(ctx, link.id, "x", 1), ENOTCONN);
}

static void a_close_delivers_the_reply_to_an_unread_request(void **state)
{
    (void)state;
    struct link link = accept_link();
    socket_say(link.socket, "request");
    EVENTUALLY(unread(link.id) == 7);
    expect(link.id, "request");
    /* These arrive without a wait in between. */
    socket_say(link.socket, "\r\n");
    EVENTUALLY(unread(link.id) == 2);
    ssize_t taken = mtcp_write(ctx, link.id, pattern(), LARGE);
    assert_int_equal(mtcp_close(ctx, link.id), 0);
    socket_expect_pattern(link.socket, taken);
    assert_int_equal(recv(link.socket, &(char){0}, 1, 0), 0);
}

static void a_close_with_unread_bytes_and_no_reply_resets(void **state)
{
    (void)state;
    struct link link = accept_blocking();
    socket_say(link.socket, "request");
    assert_int_equal(mtcp_read(ctx, link.id, &(char){0}, 1), 1);
    assert_int_equal(mtcp_close(ctx, link.id), 0);
    socket_expect_reset(link.socket);
}

static void an_abort_resets(void **state)
{
    (void)state;
    struct link link = accept_link();
    assert_int_equal(mtcp_abort(ctx, link.id), 0);
    socket_expect_reset(link.socket);
    assert_fails(mtcp_abort(ctx, new_stream()), ENOTCONN);
}

static void a_client_beyond_the_ids_is_reset(void **state)
{
    (void)state;
    open_context((struct mtcp_conf){.max_concurrency = 2});
    int socket = peer_connect(rig.own_v4, PORT);
    assert_fails(mtcp_accept(ctx, listener, NULL, NULL), ENFILE);
    socket_expect_reset(socket);
}

static void num_cores_counts_only_before_init(void **state)
{
    (void)state;
    struct mtcp_conf conf;
    assert_int_equal(mtcp_setconf(&(struct mtcp_conf){.num_cores = 7, .rcvbuf_size = -5}), 0);
    assert_int_equal(mtcp_getconf(&conf), 0);
    assert_int_equal(conf.num_cores, 1);
    assert_int_equal(conf.rcvbuf_size, 8192);
    assert_int_equal(mtcp_getconf(NULL), -1);
    assert_int_equal(mtcp_setconf(NULL), -1);
}

int run_socket_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(calls_check_the_context_and_the_id),
        CASE(a_fresh_stream_has_no_connection),
        CASE(a_port_is_free_again_once_its_listener_is_closed),
        CASE(both_ends_addresses_are_given),
        CASE(a_bound_stream_connects_from_its_address),
        CASE(a_refused_connect_is_an_error_event),
        CASE(a_handshake_under_way_shows),
        CASE(peeking_shows_all_that_has_arrived),
        CASE(vectors_skip_empty_parts_and_may_be_short),
        CASE(a_reset_reads_as_the_end_of_the_stream),
        CASE(writes_after_a_reset_end_in_an_error_event),
        CASE(a_close_delivers_the_reply_to_an_unread_request),
        CASE(a_close_with_unread_bytes_and_no_reply_resets),
        CASE(an_abort_resets),
        CASE(a_client_beyond_the_ids_is_reset),
        CASE(num_cores_counts_only_before_init),
    };
    return cmocka_run_group_tests(cases, start_library, stop_library);
}
