/* SPDX-License-Identifier: MIT */
/* A stack on the device under test, with kernel sockets in the peer's namespace to talk to it. */
#pragma once

#include <errno.h>
#include <netinet/in.h>
#include <pillion.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    PORT = 7000,
    PATIENCE_MS = 10000
};

/* A second link to the peer, for the groups that test_api.py gives one. */
#define OTHER_DEVICE "other"
#define OTHER_OWN_V4 "198.19.1.1"
#define OTHER_PEER_V4 "198.19.1.2"
#define OTHER_PEER_LINK_LOCAL "fe80::2"

struct rig {
    /* From the command line. */
    const char *device;
    uint32_t xdp_mode;
    bool on_kernel; /* with PILLION_IO_KERNEL */
    const char *peer_namespace;
    const char *peer_device;
    const char *own_v4, *own_v6, *peer_v4, *peer_v6;

    struct pillion *stack;
    struct pillion_worker *worker;
    int listener;
    char last_error[640];
    char last_warning[640];
    int warnings;
};

extern struct rig rig;

/* A connection: our handle, and the other end's socket. */
struct pair {
    int handle;
    int socket;
};

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_storage storage;
    };
    socklen_t length;
};

struct address address_of(const char *text, uint16_t port);
struct pillion_options rig_options(void);

/* Opens the stack with a listener on PORT, and stops it along with all sockets made here. */
void rig_open(const struct pillion_options *options);
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* On Linux's sockets it leaves out so many at the end, which are about our own TCP or XDP. */
int rig_run(const struct CMUnitTest *tests, size_t count, size_t only_for_xdp);
#define RUN_TESTS(tests, only_for_xdp) \
    rig_run(tests, sizeof(tests) / sizeof(*(tests)), only_for_xdp)

/* The calling thread. The first returns what the second takes. */
int enter_peer_namespace(void);
void return_to_namespace(int home);

/* Blocking sockets that give up after PATIENCE_MS. Connecting gives a socket or -errno. */
int peer_connect(const char *host, uint16_t port);
int local_connect(const char *host, uint16_t port);
int peer_listen(const char *host, uint16_t port);
int local_listen(const char *host, uint16_t port);
int socket_accept(int listener);
/* Raw IPv4, for that protocol. */
int peer_raw_socket(int protocol);
/* Makes it drop all that arrives, unanswered; or hear again. */
void socket_deafen(int socket, bool deaf);
void socket_expect_reset(int socket);
void socket_reset(int socket);
void socket_expect(int socket, const char *text);
void socket_say(int socket, const char *text);

int listen_on(const char *host, uint16_t port);
int connect_to(struct pillion_worker *worker, const char *host, uint16_t port);
int connect_from(struct pillion_worker *worker, const char *local, uint16_t local_port,
                 const char *host, uint16_t port);
uint16_t local_port_of(struct pillion_worker *worker, int handle);
struct pair accept_from(int socket);
/* Drives the worker until the handle has one of these events, and returns them. */
uint32_t await(struct pillion_worker *worker, int handle, uint32_t events);
void expect_text(int handle, const char *text);
void say(int handle, const char *text);
int get(int handle, enum pillion_option option);
void set(int handle, enum pillion_option option, int value);
uint64_t counter(const char *name);

/* host.c */
int entries_in(const char *path);
long resident_kib(void);
void set_in_our_namespace(const char *path, const char *value);
bool port_is_free(uint16_t port);

/* Polls a condition without driving the worker. */
#define EVENTUALLY(condition)                            \
    for (int waited_ms = 0; !(condition); waited_ms++) { \
        assert_in_range(waited_ms, 0, PATIENCE_MS);      \
        usleep(1000);                                    \
    }

int run_stream_tests(bool through_kernel);
int run_event_tests(void);
int run_set_tests(void);
int run_option_tests(void);
int run_timeout_tests(void);
int run_outgoing_tests(void);
int run_lifetime_tests(void);
int run_listener_tests(void);
int run_shared_listener_tests(void);
int run_elsewhere_tests(void);
int run_port_tests(void);
int run_port_space_tests(void);
int run_multitude_tests(void);
int run_churn_tests(void);
int run_kernel_sleep_tests(void);
int run_round_trips(void);
