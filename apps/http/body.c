/* SPDX-License-Identifier: MIT */
#include "http/body.h"

/* Where the reader stands in the grammar of RFC 9112 §7.1. */
enum chunk_state {
    SIZE_START,
    SIZE,
    SIZE_BLANKS,
    EXTENSION,
    SIZE_LF,
    CONTENT,
    CONTENT_CR,
    CONTENT_LF,
    TRAILER_START,
    TRAILER_NAME,
    TRAILER_VALUE,
    TRAILER_LF,
    LAST_LF,
    FINISHED,
    BROKEN,
};

static enum chunk_state expect(char byte, char wanted, enum chunk_state next)
{
    return byte == wanted ? next : BROKEN;
}

static enum chunk_state after_blanks(char byte)
{
    if (http_is_blank(byte))
        return SIZE_BLANKS;
    return byte == ';' ? EXTENSION : expect(byte, '\r', SIZE_LF);
}

static enum chunk_state in_size(struct http_body *body, char byte)
{
    int digit = http_hex_digit(byte);
    if (digit < 0)
        return body->chunk_state == SIZE_START ? BROKEN : after_blanks(byte);
    if (body->remaining > INT64_MAX / 16)
        return BROKEN;
    body->remaining = body->remaining * 16 + (uint64_t)digit;
    return SIZE;
}

static enum chunk_state next_state(struct http_body *body, char byte)
{
    switch (body->chunk_state) {
    case SIZE_START:
    case SIZE:
        return in_size(body, byte);
    case SIZE_BLANKS:
        return after_blanks(byte);
    case EXTENSION:
        return http_in_class(byte, HTTP_VALUE) ? EXTENSION : expect(byte, '\r', SIZE_LF);
    case SIZE_LF:
        return expect(byte, '\n', body->remaining > 0 ? CONTENT : TRAILER_START);
    case CONTENT_CR:
        return expect(byte, '\r', CONTENT_LF);
    case CONTENT_LF:
        return expect(byte, '\n', SIZE_START);
    case TRAILER_START:
        return http_in_class(byte, HTTP_TOKEN) ? TRAILER_NAME : expect(byte, '\r', LAST_LF);
    case TRAILER_NAME:
        return http_in_class(byte, HTTP_TOKEN) ? TRAILER_NAME : expect(byte, ':', TRAILER_VALUE);
    case TRAILER_VALUE:
        return http_in_class(byte, HTTP_VALUE) ? TRAILER_VALUE : expect(byte, '\r', TRAILER_LF);
    case TRAILER_LF:
        return expect(byte, '\n', TRAILER_START);
    case LAST_LF:
        return expect(byte, '\n', FINISHED);
    default:
        return BROKEN;
    }
}

/* True when that was all that remained. */
static bool take_content(struct http_body *body, struct http_text *input, struct http_text *content)
{
    *content = *input;
    if (content->length > body->remaining)
        content->length = (size_t)body->remaining;
    *input = http_text_after(*input, content->length);
    body->remaining -= content->length;
    return body->remaining == 0;
}

static enum http_result take_chunked(struct http_body *body, struct http_text *input,
                                     struct http_text *content)
{
    while (input->length > 0 && body->chunk_state < FINISHED) {
        if (body->chunk_state == CONTENT) {
            body->overhead = 0;
            if (take_content(body, input, content))
                body->chunk_state = CONTENT_CR;
            return HTTP_INCOMPLETE;
        }
        bool too_long = ++body->overhead > HTTP_CHUNK_OVERHEAD_LIMIT;
        body->chunk_state = too_long ? BROKEN : next_state(body, input->data[0]);
        *input = http_text_after(*input, 1);
    }
    if (body->chunk_state == BROKEN)
        return HTTP_MALFORMED;
    return body->chunk_state == FINISHED ? HTTP_COMPLETE : HTTP_INCOMPLETE;
}

enum http_result http_body_take(struct http_body *body, struct http_text *input,
                                struct http_text *content)
{
    *content = http_text_at_most(*input, 0);
    switch (body->framing) {
    case HTTP_CHUNKED:
        return take_chunked(body, input, content);
    case HTTP_UNTIL_CLOSE:
        *content = *input;
        *input = http_text_after(*input, input->length);
        return HTTP_INCOMPLETE;
    default:
        return take_content(body, input, content) ? HTTP_COMPLETE : HTTP_INCOMPLETE;
    }
}
