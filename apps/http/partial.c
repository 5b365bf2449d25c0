/* SPDX-License-Identifier: MIT */
#include "http/partial.h"

#include <stdlib.h>

enum {
    GROWTH = 512
};

static size_t capacity_for(size_t length)
{
    return (length + GROWTH - 1) / GROWTH * GROWTH;
}

bool http_partial_append(struct http_partial *partial, struct http_text more, size_t limit)
{
    more = http_text_at_most(more, limit - partial->length);
    if (more.length == 0)
        return true;
    size_t capacity = capacity_for(partial->length + more.length);
    if (capacity > capacity_for(partial->length)) {
        char *grown = realloc(partial->data, capacity);
        if (!grown)
            return false;
        partial->data = grown;
    }
    memcpy(partial->data + partial->length, more.data, more.length);
    partial->length += more.length;
    return true;
}

bool http_partial_worth_parsing(const struct http_partial *partial, size_t previous, size_t limit)
{
    if (partial->length <= GROWTH || partial->length >= limit)
        return true;
    for (size_t i = previous < 2 ? 2 : previous; i < partial->length; i++) {
        const char *at = partial->data + i;
        if (*at != '\n')
            continue;
        /* A bare LF is an error. The empty line that ends a head follows a line with text. */
        if (at[-1] != '\r' || (i >= 4 && at[-2] == '\n' && at[-4] != '\n'))
            return true;
    }
    return false;
}

void http_partial_clear(struct http_partial *partial)
{
    free(partial->data);
    *partial = (struct http_partial){0};
}
