/* SPDX-License-Identifier: MIT */
/* --user, and when a program gives up its privileges. Each call logs why it fails. */
#ifndef COMMON_USER_H
#define COMMON_USER_H

#include "common/stack.h"

/* Catches a mistyped name before XDP is attached. */
bool user_check(const struct stack_settings *settings);

/*
 * Drops every privilege, unless the program runs as root and has no --user, and checks that the
 * counters can still be written. Call it once the ports are open, and before any thread starts.
 */
bool user_drop_privileges(struct pillion *stack, const struct stack_settings *settings);

#endif
