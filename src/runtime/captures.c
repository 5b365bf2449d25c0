/* SPDX-License-Identifier: MIT */
#include "runtime/captures.h"

#include "capture/tap.h"
#include "runtime/verbs.h"

#include <errno.h>

static void remove_taps(struct pillion *stack, struct capture *capture, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct pillion_worker *worker = stack->workers[i];
        lock_take(&worker->lock);
        struct tap **link = &worker->taps;
        while (*link != &capture->taps[i])
            link = &(*link)->next;
        *link = (*link)->next;
        lock_release(&worker->lock);
    }
    capture_close(capture);
}

static void end_capture(void *context, void *capture)
{
    struct pillion *stack = context;
    remove_taps(stack, capture, stack->worker_count);
}

static int add_tap(struct pillion_worker *worker, struct tap *tap)
{
    if (!verbs_lock(worker))
        return -EAGAIN;
    unsigned running = 0;
    struct tap **link = &worker->taps;
    for (; *link; link = &(*link)->next)
        running++;
    if (running < CAPTURE_MAX_AT_ONCE)
        *link = tap;
    lock_release(&worker->lock);
    return running < CAPTURE_MAX_AT_ONCE ? 0 : -EUSERS;
}

int captures_answer(void *context, struct control_client *client, struct control_message *request,
                    struct control_message *reply)
{
    struct pillion *stack = context;
    struct capture *capture;
    if (request->descriptor_count != 1)
        return -EINVAL;
    int error = capture_open(request->data, request->size, request->descriptors[0],
                             stack->worker_count, &capture);
    if (error)
        return error;

    unsigned tapped = 0;
    while (tapped < stack->worker_count &&
           !(error = add_tap(stack->workers[tapped], &capture->taps[tapped])))
        tapped++;
    if (!error && !control_keep(client, end_capture, capture))
        error = -EALREADY;
    if (error) {
        remove_taps(stack, capture, tapped);
        return error;
    }
    struct capture_reply answer = {stack->worker_count};
    memcpy(reply->data, &answer, sizeof(answer));
    reply->size = sizeof(answer);
    return 0;
}
