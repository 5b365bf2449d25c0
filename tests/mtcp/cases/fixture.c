/* SPDX-License-Identifier: MIT */
#include "fixture.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>

const char *configuration;
mctx_t ctx;
int epoll;
int listener;

int start_library(void **state)
{
    (void)state;
    return mtcp_init(configuration);
}

int stop_library(void **state)
{
    (void)state;
    mtcp_destroy();
    return 0;
}

void open_context(struct mtcp_conf conf)
{
    mtcp_destroy_context(ctx);
    mtcp_setconf(&(struct mtcp_conf){
        .max_concurrency = 10000, .rcvbuf_size = 8192, .sndbuf_size = 2048, .tcp_timeout = 30000});
    mtcp_setconf(&conf);
    ctx = mtcp_create_context(0);
    assert_non_null(ctx);
    epoll = mtcp_epoll_create(ctx, 1);
    listener = new_stream();
    assert_int_equal(bind_to(listener, "0.0.0.0", PORT), 0);
    assert_int_equal(mtcp_listen(ctx, listener, 4096), 0);
}

int set_up(void **state)
{
    (void)state;
    open_context((struct mtcp_conf){0});
    return 0;
}

int tear_down(void **state)
{
    rig_tear_down(state);
    mtcp_destroy_context(ctx);
    ctx = NULL;
    return 0;
}

int new_stream(void)
{
    int id = mtcp_socket(ctx, AF_INET, SOCK_STREAM, 0);
    assert_true(id >= 0);
    return id;
}

int bind_to(int id, const char *host, uint16_t port)
{
    struct address address = address_of(host, port);
    return mtcp_bind(ctx, id, &address.any, address.length);
}

int connect_peer(int id, uint16_t port)
{
    struct address address = address_of(rig.peer_v4, port);
    return mtcp_connect(ctx, id, &address.any, address.length);
}

uint16_t peer_server(int *socket)
{
    static uint16_t port = 8000;
    *socket = peer_listen(rig.peer_v4, ++port);
    return port;
}

struct link accept_blocking(void)
{
    int socket = peer_connect(rig.own_v4, PORT);
    assert_true(socket >= 0);
    int id = mtcp_accept(ctx, listener, NULL, NULL);
    assert_true(id >= 0);
    return (struct link){id, socket};
}

struct link accept_link(void)
{
    struct link link = accept_blocking();
    assert_int_equal(mtcp_setsock_nonblock(ctx, link.id), 0);
    return link;
}

int control(int set, int op, int id, uint32_t events)
{
    return mtcp_epoll_ctl(ctx, set, op, id, &(struct mtcp_epoll_event){events, {.sockid = id}});
}

void watch(int id, uint32_t events)
{
    assert_int_equal(control(epoll, ADD, id, events), 0);
}

void expect_event(int id, uint32_t event)
{
    struct mtcp_epoll_event events[8];
    assert_int_equal(mtcp_epoll_wait(ctx, epoll, events, 8, PATIENCE_MS), 1);
    assert_int_equal(events[0].data.sockid, id);
    assert_int_equal(events[0].events, event);
}

void expect_no_event(void)
{
    struct mtcp_epoll_event event;
    assert_int_equal(mtcp_epoll_wait(ctx, epoll, &event, 1, 50), 0);
}

void put(int id, const char *text)
{
    assert_int_equal(mtcp_write(ctx, id, text, strlen(text)), strlen(text));
}

void expect(int id, const char *text)
{
    char got[256] = "";
    assert_int_equal(mtcp_read(ctx, id, got, sizeof(got) - 1), strlen(text));
    assert_string_equal(got, text);
}

int unread(int id)
{
    int count = -1;
    assert_int_equal(mtcp_socket_ioctl(ctx, id, FIONREAD, &count), 0);
    return count;
}

int socket_error(int id)
{
    int error = -1;
    socklen_t size = sizeof(error);
    errno = 0;
    assert_int_equal(mtcp_getsockopt(ctx, id, SOL_SOCKET, SO_ERROR, &error, &size), 0);
    return error;
}

void reset_by_peer(struct link link)
{
    socket_reset(link.socket);
    EVENTUALLY(socket_error(link.id) == ECONNRESET);
}

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

bool thread_sleeps(int thread)
{
    char text[256];
    snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);
    FILE *file = fopen(text, "r");
    assert_non_null(fgets(text, sizeof(text), file));
    fclose(file);
    return strstr(text, ") S ");
}

const char *pattern(void)
{
    static uint32_t words[LARGE / sizeof(uint32_t)];
    if (words[1] == 0)
        for (uint32_t i = 0; i < LARGE / sizeof(uint32_t); i++)
            words[i] = i * 2654435761U;
    return (const char *)words;
}

void socket_expect_pattern(int socket, size_t size)
{
    char got[65536];
    for (size_t at = 0; at < size;) {
        ssize_t part = recv(socket, got, size - at < sizeof(got) ? size - at : sizeof(got), 0);
        assert_true(part > 0 && memcmp(got, pattern() + at, part) == 0);
        at += part;
    }
}

void take_pattern(int socket)
{
    socket_expect_pattern(socket, LARGE);
}

static struct {
    pthread_t thread;
    void (*action)(int);
    int argument;
} errand;

static void *run_errand(void *unused)
{
    usleep(50000);
    errand.action(errand.argument);
    return unused;
}

void later(void (*action)(int), int argument)
{
    errand.action = action;
    errand.argument = argument;
    assert_int_equal(pthread_create(&errand.thread, NULL, run_errand, NULL), 0);
}

void join_later(void)
{
    assert_int_equal(pthread_join(errand.thread, NULL), 0);
}
