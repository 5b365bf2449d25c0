/* SPDX-License-Identifier: MIT */
/* Replaces a file so that neither a reader nor a crash ever sees half of it. */
#ifndef PILLION_WHOLE_FILE_H
#define PILLION_WHOLE_FILE_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

typedef void whole_file_writer(FILE *out, const void *content);

/* A failure is logged, and leaves the old file. */
bool whole_file_replace(const char *path, mode_t mode, whole_file_writer *write,
                        const void *content);

#endif
