/* SPDX-License-Identifier: MIT */
/* The verbs of control/pages.h. They only read, and wake no worker. */
#pragma once

#include "control/pages.h"
#include "runtime/verbs.h"

typedef int answer_fn(void *context, struct control_client *client, struct control_message *request,
                      struct control_message *reply);

/* answer_figures.c */
answer_fn answer_program;
answer_fn answer_pipeline;
answer_fn answer_worker;
answer_fn answer_queues;

/* answer_flows.c */
answer_fn answer_listeners;
answer_fn answer_flows;
answer_fn answer_kernel_flows;

/* Takes the lock of the worker that the request names, unless it fails. */
int answer_begin_page(struct pillion *stack, const struct control_message *request,
                      struct pillion_worker **worker, uint64_t *cursor);
