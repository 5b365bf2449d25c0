/* SPDX-License-Identifier: MIT */
/* What tells one state of a file from the next, without reading it. */
#ifndef HTTPD_VERSION_H
#define HTTPD_VERSION_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum {
    VERSION_TAG_SIZE = sizeof("\"0123456789abcdef\"")
};

struct file_version {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    struct timespec modified;
    struct timespec changed;
};

struct file_version version_of(const struct stat *status);

bool version_equals(const struct file_version *one, const struct file_version *other);

/* For an open file, whose change time also moves when it is merely renamed or replaced. */
bool version_has_same_content(const struct file_version *one, const struct file_version *other);

/*
 * Timestamps move in ticks, so a second write in the tick of the first leaves no trace. This tells
 * whether any write after that moment on the real-time clock must give another version.
 */
bool version_is_settled(const struct file_version *version, int64_t moment);

/* A strong entity tag, with its quotes and a terminator. */
void version_write_tag(const struct file_version *version, char tag[VERSION_TAG_SIZE]);

#endif
