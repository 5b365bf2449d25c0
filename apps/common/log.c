/* SPDX-License-Identifier: MIT */
#include "common/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

enum {
    MESSAGE_LIMIT = 2048,
    ESCAPE_LENGTH = 4
};

static const char *program = "pillion";

void log_set_program(const char *name)
{
    program = name;
}

/* Terminals also obey U+0080 to U+009F, which UTF-8 writes as C2 80 to C2 9F. */
static bool starts_wide_control(const unsigned char *at)
{
    return at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f;
}

static void escape(const unsigned char *message, char *out)
{
    for (const unsigned char *at = message; *at; at++) {
        if (*at < ' ' || *at == 0x7f || starts_wide_control(at) ||
            (at > message && starts_wide_control(at - 1)))
            out += snprintf(out, ESCAPE_LENGTH + 1, "\\x%02x", *at);
        else
            *out++ = (char)*at;
    }
    *out = '\0';
}

void log_line(const char *format, ...)
{
    char message[MESSAGE_LIMIT];
    char escaped[MESSAGE_LIMIT * ESCAPE_LENGTH];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    escape((const unsigned char *)message, escaped);
    fprintf(stderr, "%s: %s\n", program, escaped);
}
