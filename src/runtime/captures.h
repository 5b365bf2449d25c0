/* SPDX-License-Identifier: MIT */
/* The verb "capture": gives each worker a tap for as long as the client stays. */
#pragma once

#include "control/server.h"

/* -EUSERS if CAPTURE_MAX_AT_ONCE are running; otherwise as capture_open. */
int captures_answer(void *context, struct control_client *client, struct control_message *request,
                    struct control_message *reply);
