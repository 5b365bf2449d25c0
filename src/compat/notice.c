/* SPDX-License-Identifier: MIT */
#include "notice.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MESSAGE_LIMIT = 2048,
    ESCAPE_LENGTH = 4
};

void notice(const char *format, ...)
{
    int saved_errno = errno;
    char message[MESSAGE_LIMIT];
    char escaped[MESSAGE_LIMIT * ESCAPE_LENGTH];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    char *out = escaped;
    for (const unsigned char *at = (unsigned char *)message; *at; at++)
        out += snprintf(out, ESCAPE_LENGTH + 1, *at < ' ' || *at > '~' ? "\\x%02x" : "%c", *at);
    *out = '\0';
    fprintf(stderr, "mtcp: %s\n", escaped);
    errno = saved_errno;
}
