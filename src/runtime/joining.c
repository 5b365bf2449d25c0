/* SPDX-License-Identifier: MIT */
#include "runtime/joining.h"

#include "control/client.h"
#include "runtime/stack.h"
#include "runtime/worker.h"
#include "xdp/holders.h"

#include <errno.h>
#include <stdlib.h>

enum {
    LENDER_PATIENCE_MS = 1000,
    STARTER_PATIENCE_US = 2000000,
    PAUSE_US = 20000,
};

_Static_assert((int)PIPELINE_MAX_DESCRIPTORS <= (int)CONTROL_MAX_DESCRIPTORS, "in one message");

/*
 * The descriptors give power over all the interface's traffic. The user that a program changes to
 * is one that it trusts less, and is often shared, so it does not get them.
 */
static int admit(const struct pillion *stack, const struct control_client *client)
{
    const uid_t user = control_user(client);

    if (!stack->pipeline)
        return -ENODEV;
    return user == 0 || user == stack->sharing.starter ? 0 : -EACCES;
}

int sharing_answer_lend(void *context, struct control_client *client,
                        struct control_message *request, struct control_message *reply)
{
    struct pillion *stack = context;
    const int error = admit(stack, client);

    (void)request;
    if (error)
        return error;
    lock_take(&stack->lock);
    reply->descriptor_count = pipeline_lend(stack->pipeline, reply->descriptors);
    lock_release(&stack->lock);
    return 0;
}

int sharing_answer_renew(void *context, struct control_client *client,
                         struct control_message *request, struct control_message *reply)
{
    struct pillion *stack = context;
    int error = admit(stack, client);

    (void)reply;
    if (error)
        return error;
    lock_take(&stack->lock);
    error = pipeline_renew(stack->pipeline, request->descriptors, request->descriptor_count);
    lock_release(&stack->lock);
    request->descriptor_count = 0;
    return error;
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
    const int *ifindex = context;
    struct control_program *programs;
    const int count = control_find(*ifindex, &programs);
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

/* Anyone can pose as a program. One that can lend the pipeline shows that it may have it. */
static bool holds(const struct parts *parts, int connection)
{
    struct control_message reply = {0};
    bool is_holder = false;

    if (control_ask(connection, "lend", NULL, &reply, LENDER_PATIENCE_MS) != 0)
        return false;
    for (unsigned i = 0; i < reply.descriptor_count; i++)
        is_holder |= parts_has_sockets_map(parts, reply.descriptors[i]);
    control_close_descriptors(&reply);
    return is_holder;
}

/* Returns how many were told, or are not worth asking again. */
static int tell_all(int ifindex, const struct parts *parts)
{
    struct control_program *programs;
    const int count = control_find(ifindex, &programs);
    struct control_message request = {0};
    int told = 0;

    request.descriptor_count = parts_list(parts, request.descriptors);
    for (int i = 0; i < count; i++) {
        const int connection = control_connect(&programs[i], LENDER_PATIENCE_MS);
        told += connection == -ETIMEDOUT || connection == -EACCES;
        if (connection < 0)
            continue;
        if (holds(parts, connection)) {
            control_ask(connection, "renew", &request, NULL, LENDER_PATIENCE_MS);
            told++;
        }
        close(connection);
    }
    if (count >= 0)
        free(programs);
    return told;
}

static int count_holders(void *context, const struct holder *holders, unsigned count)
{
    (void)context;
    (void)holders;
    return (int)count;
}

/* A program that is starting has its seat, and the old program, before it has a socket. */
void sharing_spread_news(int ifindex, const struct parts *parts)
{
    const uint64_t deadline = monotonic_microseconds() + STARTER_PATIENCE_US;

    while (tell_all(ifindex, parts) < seat_visit(parts, count_holders, NULL) &&
           monotonic_microseconds() < deadline)
        usleep(PAUSE_US);
}
