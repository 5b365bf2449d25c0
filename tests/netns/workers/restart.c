/* SPDX-License-Identifier: MIT */
/* Starts and stops the stack with no pause. */
#include "roles.h"

void play_restart(const char *count)
{
    for (long left = strtol(count, NULL, 10); left > 0; left--) {
        struct pillion *stack = open_stack(1);
        listen_for_peer(stack);
        pillion_stop(stack, 0);
        puts("stopped");
    }
}
