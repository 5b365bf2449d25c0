/* SPDX-License-Identifier: MIT */
#include "runtime/captures.h"

#include "capture/tap.h"
#include "runtime/verbs.h"

#include <errno.h>

static bool remove_tap(struct pillion_worker *worker, struct tap *tap)
{
    if (!tap->is_linked)
        return true;
    if (!verbs_lock(worker))
        return false;
    struct tap **link = &worker->taps;
    while (*link != tap)
        link = &(*link)->next;
    *link = tap->next;
    tap->is_linked = false;
    lock_release(&worker->lock);
    return true;
}

/* False while a worker is stuck, and so may still write to its ring. */
static bool end_capture(void *context, void *state)
{
    struct pillion *stack = context;
    struct capture *capture = state;
    bool is_unused = true;
    for (unsigned i = 0; i < stack->worker_count; i++)
        is_unused &= remove_tap(stack->workers[i], &capture->taps[i]);
    if (is_unused)
        capture_close(capture);
    return is_unused;
}

static int add_tap(struct pillion_worker *worker, struct tap *tap)
{
    if (!verbs_lock(worker))
        return -EAGAIN;
    unsigned running = 0;
    struct tap **link = &worker->taps;
    for (; *link; link = &(*link)->next)
        running++;
    tap->is_linked = running < CAPTURE_MAX_AT_ONCE;
    if (tap->is_linked)
        *link = tap;
    lock_release(&worker->lock);
    return tap->is_linked ? 0 : -EUSERS;
}

int captures_answer(void *context, struct control_client *client, struct control_message *request,
                    struct control_message *reply)
{
    struct pillion *stack = context;
    struct capture *capture;
    if (request->descriptor_count != 1)
        return -EINVAL;
    if (control_is_kept(client))
        return -EALREADY;
    int error = capture_open(request->data, request->size, request->descriptors[0],
                             stack->worker_count, &capture);
    if (error)
        return error;

    for (unsigned i = 0; i < stack->worker_count && !error; i++)
        error = add_tap(stack->workers[i], &capture->taps[i]);
    if (!error || !end_capture(stack, capture))
        control_keep(client, end_capture, capture);
    if (error)
        return error;
    struct capture_reply answer = {stack->worker_count};
    memcpy(reply->data, &answer, sizeof(answer));
    reply->size = sizeof(answer);
    return 0;
}
