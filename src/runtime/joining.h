/* SPDX-License-Identifier: MIT */
/* Passes the pipeline's descriptors from program to program, over their control sockets. */
#pragma once

#include "control/server.h"
#include "xdp/parts.h"

pipeline_borrow_fn sharing_borrow; /* its context is the interface's index, an int */

/* After a swap, so that the interface's programs can go on lending it. Hold no stack's lock. */
void sharing_spread_news(int ifindex, const struct parts *parts);

int sharing_answer_lend(void *context, struct control_client *client,
                        struct control_message *request, struct control_message *reply);
int sharing_answer_renew(void *context, struct control_client *client,
                         struct control_message *request, struct control_message *reply);
