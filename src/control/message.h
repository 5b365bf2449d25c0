/* SPDX-License-Identifier: MIT */
/*
 * What passes over a control socket. The program speaks first, to admit or refuse the client. Then
 * each request gets one reply.
 *
 * Later releases only add verbs, and append to a verb's data. The version changes only if that
 * will not do, and the header never does, so that both sides can tell.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CONTROL_VERSION = 1,
    CONTROL_VERB_SIZE = 16,
    CONTROL_MAX_DATA = 64 * 1024,
    CONTROL_MAX_DESCRIPTORS = 80,
};

/* In host order. */
struct control_header {
    uint32_t version;
    int32_t status;               /* of a reply: 0, or a negative errno value */
    char verb[CONTROL_VERB_SIZE]; /* padded with at least one zero; empty in the greeting */
};

struct control_message {
    void *data;
    size_t size;
    unsigned descriptor_count;
    int descriptors[CONTROL_MAX_DESCRIPTORS];
};

/* Neither blocks, and the descriptors stay open. `message` may be NULL. */
int control_send(int socket, const char *verb, int status, const struct control_message *message);
/*
 * `size` is at first the room at `data`, and what is longer is cut. -EPIPE if the other side has
 * gone, -EBADMSG for what is no message, and -EMFILE if descriptors were lost.
 */
int control_receive(int socket, struct control_header *header, struct control_message *message);

/* Spares any that have been set to -1. */
void control_close_descriptors(struct control_message *message);
