/* SPDX-License-Identifier: MIT */
/* Small bpffs mounts that one user can enter and none can change. Errors are negative. */
#pragma once

#include <sys/types.h>

#define RUN_DIRECTORY "/run/pillion"
#define PINS_DIRECTORY RUN_DIRECTORY "/pins"

/* Makes that directory. -EEXIST if it, or its parent, is there and not root's alone. */
int pin_mount_prepare(void);

/* A descriptor of an empty bpffs that is mounted nowhere, and goes when it is closed. */
int pin_mount_create(void);

/*
 * Gives it to `user`, and mounts it read-only as `name` in that directory, so that it outlasts
 * this process's mount namespace.
 */
int pin_mount_publish(int mount, uid_t user, const char *name);

/* From every mount namespace. The directories go with the last, so others may meet -ENOENT. */
void pin_mount_remove(const char *name);
