/* SPDX-License-Identifier: MIT */
/* The start of a head that came in pieces. It holds memory only for what has arrived. */
#ifndef HTTP_PARTIAL_H
#define HTTP_PARTIAL_H

#include "http/text.h"

struct http_partial {
    char *data;
    size_t length;
};

/* Appends as much as stays within the limit. False when memory is short. */
bool http_partial_append(struct http_partial *partial, struct http_text more, size_t limit);

/*
 * Whether to parse again, now that it has grown from the previous length. Parsing after every piece
 * would let a peer that sends single bytes cost the square of their number.
 */
bool http_partial_worth_parsing(const struct http_partial *partial, size_t previous, size_t limit);

void http_partial_clear(struct http_partial *partial);

static inline struct http_text http_partial_text(const struct http_partial *partial)
{
    return (struct http_text){partial->data, partial->length};
}

#endif
