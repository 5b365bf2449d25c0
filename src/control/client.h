/* SPDX-License-Identifier: MIT */
/*
 * Finds the programs of this network namespace, and asks them. Anyone can pose as one: trust what
 * the kernel says of it, and nothing that it says itself. Errors are negative errno values.
 */
#pragma once

#include "control/message.h"
#include "control/name.h"

#include <sys/types.h>

enum {
    CONTROL_ANY_INTERFACE = -1,
    CONTROL_PROGRAM_NAME_SIZE = 16,
};

#define CONTROL_UNKNOWN_USER ((uid_t)-1)

struct control_program {
    struct control_name socket_name;
    pid_t pid;     /* in our PID namespace, or 0 if it cannot be seen from there */
    uid_t starter; /* who it was when it opened the socket */
    uid_t user;    /* who it is now, or the starter if /proc does not tell */
    char name[CONTROL_PROGRAM_NAME_SIZE]; /* printable ASCII; empty if /proc does not tell */
};

/*
 * Returns the number of programs on the interface, the caller's own too; the caller frees the
 * array. It works for any user and waits for none of them. Those started by root come first.
 */
int control_find(int ifindex, struct control_program **programs);

/* Names on all interfaces, perhaps repeated. It wakes no program. An error from `take` ends it. */
int control_list_names(int (*take)(void *context, struct control_name name), void *context);

/*
 * Returns a descriptor, which the caller closes, and which turns readable when the program goes.
 * -EACCES if we are refused, -EPIPE if it has gone, -ETIMEDOUT, -EUSERS if it has no room, and
 * -EPROTONOSUPPORT for another version. `program` is renewed, to tell who really answered.
 */
int control_connect(struct control_program *program, int timeout_ms);

/*
 * Returns the reply's status, which is -EOPNOTSUPP for an unknown verb; or -EPIPE, -ETIMEDOUT or
 * -EBADMSG, after which the connection is of no more use. Either message may be NULL. The reply's
 * `size` is at first the room at its `data`. On success its descriptors are the caller's.
 */
int control_ask(int connection, const char *verb, const struct control_message *request,
                struct control_message *reply, int timeout_ms);

/* The cause and cure of an error from those two, to follow the program's name and a colon. */
const char *control_explain(int error);
