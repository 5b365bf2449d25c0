/* SPDX-License-Identifier: MIT */
/* What the stack answers on its control socket. Each verb's context is the stack. */
#pragma once

#include "control/server.h"
#include "runtime/worker.h"

/* Once the workers exist. The stack runs on without the socket, after a warning. */
void verbs_start(struct pillion *stack);
/* Ends the thread alone, until the next start. Needed before a worker is used without its lock. */
void verbs_stop(struct pillion *stack);
void verbs_close(struct pillion *stack);

/*
 * The worker's lock, for a verb. False if it stays held for 50 ms, as by a log function that
 * blocks: the verb then answers -EAGAIN, and the client asks again.
 */
bool verbs_lock(struct pillion_worker *worker);
