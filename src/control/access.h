/* SPDX-License-Identifier: MIT */
/* Who may use a control socket: root, and the user that the program runs as at that moment. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * The number under which all users appear that this user namespace does not map, or -1 if it maps
 * them all. It needs /proc, so ask before the program can shut itself in.
 */
uid_t control_unmapped_user(void);

bool control_admits(int socket, uid_t unmapped_user);
