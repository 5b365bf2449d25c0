/* SPDX-License-Identifier: MIT */
/* A context with an epoll set and a listener. The peer's sockets come from libpillion's rig. */
#pragma once

#include "../../netns/api/rig.h"

#include <mtcp_api.h>
#include <mtcp_epoll.h>
#include <pthread.h>

enum {
    IN = MTCP_EPOLLIN,
    OUT = MTCP_EPOLLOUT,
    ERR = MTCP_EPOLLERR,
    RDHUP = MTCP_EPOLLRDHUP,
    EDGE = MTCP_EPOLLET,
    ADD = MTCP_EPOLL_CTL_ADD,
    MOD = MTCP_EPOLL_CTL_MOD,
    DEL = MTCP_EPOLL_CTL_DEL,
    CLOSED_PORT = 7999,
    LARGE = 8 << 20,
};

extern const char *configuration;
extern mctx_t ctx;
extern int epoll;
extern int listener; /* on PORT; blocking, and in no set */

/* A connection: our id, and the peer's socket. */
struct link {
    int id;
    int socket;
};

int start_library(void **state);
int stop_library(void **state);
/* Fields that are 0 get their defaults. It ends the context that there is. */
void open_context(struct mtcp_conf conf);
int set_up(void **state);
int tear_down(void **state);
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

#define assert_fails(call, error)       \
    do {                                \
        errno = 0;                      \
        assert_int_equal((call), -1);   \
        assert_int_equal(errno, error); \
    } while (0)

int new_stream(void);
int bind_to(int id, const char *host, uint16_t port);
int connect_peer(int id, uint16_t port);
/* A port that the peer has not used before, with its listening socket. */
uint16_t peer_server(int *socket);
/* An accepted connection, in blocking mode, or else not. */
struct link accept_blocking(void);
struct link accept_link(void);

/* The event's data is the id. */
int control(int set, int op, int id, uint32_t events);
void watch(int id, uint32_t events);
/* The next wait gives exactly this entry, or none in 50 ms. */
void expect_event(int id, uint32_t event);
void expect_no_event(void);

void put(int id, const char *text);
void expect(int id, const char *text);
int unread(int id);
int socket_error(int id);
/* Waits until the reset has arrived, without a read, a write or an epoll wait. */
void reset_by_peer(struct link link);
int64_t now_ms(void);
bool thread_sleeps(int thread);

/* LARGE bytes in which a misplaced piece shows. */
const char *pattern(void);
void socket_expect_pattern(int socket, size_t size);
void take_pattern(int socket); /* all of it */

/* Runs `action` in another thread, once this one has had time to fall asleep. */
void later(void (*action)(int), int argument);
void join_later(void);

int run_program_cases(void);
int run_socket_cases(void);
int run_epoll_cases(void);
int run_blocking_cases(void);
int run_pipe_cases(void);
int run_signal_cases(void);
int run_timeout_cases(void);
