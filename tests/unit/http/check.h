/* SPDX-License-Identifier: MIT */
/* cmocka, and what these tests add to it. */
#ifndef TESTS_HTTP_CHECK_H
#define TESTS_HTTP_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "http/text.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline void assert_text(struct http_text text, const char *expected)
{
    if (!http_text_equals(text, expected))
        fail_msg("'%.*s' is not '%s'", (int)text.length, text.data, expected);
}

/* A copy with nothing after it, so that a sanitizer sees a read past the end. Free its data. */
static inline struct http_text exact_copy(struct http_text text)
{
    char *copy = malloc(text.length > 0 ? text.length : 1);
    if (!copy)
        abort();
    memcpy(copy, text.data, text.length);
    return (struct http_text){copy, text.length};
}

#endif
