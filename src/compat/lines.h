/* SPDX-License-Identifier: MIT */
/* What the three configuration formats share: lines of words, with # comments. */
#pragma once

#include <stdbool.h>

enum {
    MAX_WORDS = 32
};

struct line {
    const char *path;
    unsigned number;
    unsigned count; /* of words; at least 1 */
    char *words[MAX_WORDS];
};

typedef bool line_reader(const struct line *line, void *state);

/* Hands over each line that has a word, until one is refused. False once a notice has told why. */
bool lines_read(const char *path, line_reader *reader, void *state);

/* A notice that starts with the file and the line. Returns false, for a reader that refuses. */
__attribute__((format(printf, 2, 3))) bool line_complain(const struct line *line,
                                                         const char *format, ...);
