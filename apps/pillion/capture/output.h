/* SPDX-License-Identifier: MIT */
/* Where the frames go, and in which form. */
#ifndef PILLION_CAPTURE_OUTPUT_H
#define PILLION_CAPTURE_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

struct output {
    const char *name;
    FILE *file;
    bool is_text;
    bool is_new; /* the file did not exist */
    bool has_begun;
    int error; /* the first errno */
};

/* `path` is "-" for standard output. An old file stays as it is until output_begin. */
bool output_open(struct output *output, const char *path, bool wants_text);
bool output_begin(struct output *output);
/* False once a write has failed. */
bool output_flush(struct output *output);
/* A reader that has left is no failure. Like the first two, it logs one. */
bool output_close(struct output *output);

#endif
