/* SPDX-License-Identifier: MIT */
/*
 * Lets one thread learn, without a system call, that files have not changed. inotify sends that
 * thread a signal before the call that made a change returns, and so before any request that
 * follows it.
 */
#ifndef HTTPD_WATCH_H
#define HTTPD_WATCH_H

#include <signal.h>

#include "httpd/version.h"

enum {
    WATCH_LIMIT = 256 /* files, and the directories above them */
};

/* All zero at first. */
struct watch {
    bool is_open;
    int descriptor;
    unsigned count;
    int marks[WATCH_LIMIT];
};

/* Goes up whenever something that this thread watches may have changed. */
extern _Thread_local volatile sig_atomic_t watch_alarms;

/*
 * True if the path has that version now, and a change will raise an alarm. Not so beyond the limit,
 * through a symbolic link, or on a file system that other hosts can change.
 */
bool watch_add(struct watch *watch, char *path, const struct file_version *version);
void watch_clear(struct watch *watch);
void watch_free(struct watch *watch);

#endif
