/* SPDX-License-Identifier: MIT */
/* Reads a body in whatever pieces it arrives, by any of the framings of RFC 9112 §6. */
#ifndef HTTP_BODY_H
#define HTTP_BODY_H

#include "http/head.h"

/* The most that a chunk's size line, or all the trailer fields, may take. */
enum {
    HTTP_CHUNK_OVERHEAD_LIMIT = 16 * 1024
};

struct http_body {
    uint64_t remaining; /* of the body, or of the current chunk */
    uint16_t overhead;  /* bytes of framing since the last content */
    uint8_t framing;
    uint8_t chunk_state;
};

static inline struct http_body http_body_of(const struct http_head *head)
{
    return (struct http_body){
        .remaining = head->framing == HTTP_BY_LENGTH ? head->content_length : 0,
        .framing = head->framing,
    };
}

/*
 * Takes framing and at most one run of content off the input. Call it again while the result is
 * HTTP_INCOMPLETE and input is left. A body that lasts until the close is never complete.
 */
enum http_result http_body_take(struct http_body *body, struct http_text *input,
                                struct http_text *content);

#endif
