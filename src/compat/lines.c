/* SPDX-License-Identifier: MIT */
#include "lines.h"

#include "notice.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FILE_SIZE = 1 << 20
};

static const char separators[] = " \t\f\v=";
static const char utf8_mark[] = "\xef\xbb\xbf";

bool line_complain(const struct line *line, const char *format, ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    notice("%s:%u: %s", line->path, line->number, cause);
    return false;
}

/* NULL for text that can be read. */
static const char *foreign_encoding(const char *text, size_t size)
{
    if (size >= 4 && (memcmp(text, "\xff\xfe\0\0", 4) == 0 || memcmp(text, "\0\0\xfe\xff", 4) == 0))
        return "is in UTF-32";
    if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        return "is in UTF-16";
    return memchr(text, '\0', size) ? "holds NUL bytes, as UTF-16 and binary files do" : NULL;
}

static bool split(struct line *line, char *text)
{
    char *rest;
    text[strcspn(text, "#")] = '\0';
    line->count = 0;
    for (char *word = strtok_r(text, separators, &rest); word;
         word = strtok_r(NULL, separators, &rest)) {
        if (line->count == MAX_WORDS)
            return line_complain(line, "more than %d words: start a comment with #", MAX_WORDS);
        line->words[line->count++] = word;
    }
    return true;
}

static bool read_text(const char *path, char *text, size_t size, line_reader *reader, void *state)
{
    struct line line = {.path = path, .number = 1};
    const char *encoding = foreign_encoding(text, size);
    if (encoding)
        return line_complain(&line, "the file %s: save it as UTF-8 or ASCII", encoding);

    for (text[size] = '\0'; *text; line.number++) {
        /* Files that were joined have one in the middle. */
        while (strncmp(text, utf8_mark, strlen(utf8_mark)) == 0)
            text += strlen(utf8_mark);
        char *end = text + strcspn(text, "\r\n");
        size_t returns = strspn(end, "\r");
        char *next = end[returns] == '\n' ? end + returns + 1 : end + (returns > 0);
        *end = '\0';
        if (!split(&line, text) || (line.count > 0 && !reader(&line, state)))
            return false;
        text = next;
    }
    return true;
}

bool lines_read(const char *path, line_reader *reader, void *state)
{
    FILE *file = fopen(path, "re");
    char *text = file ? malloc(MAX_FILE_SIZE + 1) : NULL;
    size_t size = text ? fread(text, 1, MAX_FILE_SIZE + 1, file) : 0;
    bool good = false;

    if (!text || ferror(file))
        notice("cannot read %s: %s. A relative path starts at the working directory", path,
               strerror(errno));
    else if (size > MAX_FILE_SIZE)
        notice("%s is longer than 1 MiB: name a configuration file", path);
    else
        good = read_text(path, text, size, reader, state);
    free(text);
    if (file)
        fclose(file);
    return good;
}
