/* SPDX-License-Identifier: MIT */
/* Passes the pipeline's descriptors from program to program, over their control sockets. */
#include "control/client.h"
#include "runtime/stack.h"

#include <errno.h>
#include <stdlib.h>

enum {
    LENDER_PATIENCE_MS = 1000
};

_Static_assert((int)PIPELINE_MAX_DESCRIPTORS <= (int)CONTROL_MAX_DESCRIPTORS, "in one message");

/*
 * The descriptors give power over all the interface's traffic. The user that a program changes to
 * is one that it trusts less, and is often shared, so it does not get them.
 */
int sharing_answer_lend(void *context, struct control_client *client,
                        struct control_message *request, struct control_message *reply)
{
    const struct pillion *stack = context;
    const uid_t user = control_user(client);

    (void)request;
    if (!stack->pipeline)
        return -ENODEV;
    if (user != 0 && user != stack->sharing.starter)
        return -EACCES;
    reply->descriptor_count = pipeline_lend(stack->pipeline, reply->descriptors);
    return 0;
}

static int borrow_from(struct control_program *lender, int descriptors[PIPELINE_MAX_DESCRIPTORS])
{
    struct control_message reply = {0};
    const int connection = control_connect(lender, LENDER_PATIENCE_MS);
    if (connection < 0)
        return connection;
    const int error = control_ask(connection, "lend", NULL, &reply, LENDER_PATIENCE_MS);
    close(connection);
    if (error)
        return error;

    if (reply.descriptor_count > PIPELINE_MAX_DESCRIPTORS) {
        control_close_descriptors(&reply);
        return -EBADF;
    }
    memcpy(descriptors, reply.descriptors, reply.descriptor_count * sizeof(*descriptors));
    return (int)reply.descriptor_count;
}

int sharing_borrow(void *context, unsigned lender, struct pipeline_loan *loan)
{
    const struct pillion *stack = context;
    struct control_program *programs;
    const int count = control_find(stack->device.index, &programs);
    if (count < 0)
        return -ENOENT;

    int result = -ENOENT;
    if (lender < (unsigned)count) {
        result = borrow_from(&programs[lender], loan->descriptors);
        loan->pid = programs[lender].pid;
        memcpy(loan->lender, programs[lender].name, sizeof(loan->lender));
        /* From a lender, that must not pass for the end of the list. */
        if (result == -ENOENT)
            result = -EIO;
    }
    free(programs);
    return result;
}
