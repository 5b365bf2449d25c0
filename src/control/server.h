/* SPDX-License-Identifier: MIT */
/* A program's control socket, and the thread that answers on it. */
#pragma once

#include "control/message.h"

#include <stdbool.h>
#include <sys/types.h>

enum {
    /* Beyond it, the client that has been silent longest makes room, unless it is kept. */
    CONTROL_MAX_CLIENTS = 64
};

struct control;
struct control_client;

struct control_verb {
    const char *name;
    /*
     * Runs on the control thread, so it must not wait for long. Returns the reply's status.
     * The request's descriptors are closed afterwards, but for any that it sets to -1. The reply is
     * empty, with room for CONTROL_MAX_DATA; its descriptors are sent and stay open.
     */
    int (*answer)(void *context, struct control_client *client, struct control_message *request,
                  struct control_message *reply);
};

/* The verbs end with one that has no name, and outlive it. `ifindex` is 0 without an interface. */
int control_open(int ifindex, const struct control_verb *verbs, void *context,
                 struct control **control);
/* Waits for an answer that is being made, and ends all connections. NULL is allowed. */
void control_close(struct control *control);

/* Ends the thread, and starts another. The socket and its clients wait. NULL may be paused. */
void control_pause(struct control *control);
int control_resume(struct control *control);

/*
 * For `answer`, once for a client: the connection lasts until the client ends it or control_close
 * does. Then `gone` is called, and again each second until it returns true.
 */
void control_keep(struct control_client *client, bool (*gone)(void *context, void *state),
                  void *state);
bool control_is_kept(const struct control_client *client);

/* Who the client was when it connected, for a verb that admits fewer than the socket does. */
uid_t control_user(const struct control_client *client);
