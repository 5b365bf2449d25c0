/* SPDX-License-Identifier: MIT */
/* The classes of bytes in HTTP's grammar, and the field line that is built of them. */
#ifndef HTTP_SYNTAX_H
#define HTTP_SYNTAX_H

#include "http/text.h"

enum http_result {
    HTTP_COMPLETE,
    HTTP_INCOMPLETE, /* valid so far */
    HTTP_MALFORMED,
};

enum http_class {
    HTTP_TOKEN = 1 << 0, /* RFC 9110 §5.6.2 */
    HTTP_VALUE = 1 << 1, /* RFC 9110 §5.5 */
    HTTP_QUERY = 1 << 2, /* anything visible but #, since clients encode less than they should */
    HTTP_PATH = 1 << 3,  /* the same without ? */
    HTTP_HOST = 1 << 4,  /* a host and its port, RFC 3986 §3.2.2 */
    HTTP_PLAIN = 1 << 5, /* needs no percent-encoding in a path, RFC 3986 §3.3 */
};

extern const uint8_t http_classes[256];

static inline bool http_in_class(char byte, enum http_class wanted)
{
    return http_classes[(unsigned char)byte] & wanted;
}

/* The first byte outside the class, or the end. */
static inline const char *http_skip_class(const char *at, const char *end, enum http_class wanted)
{
    while (at < end && http_in_class(*at, wanted))
        at++;
    return at;
}

static inline bool http_all_in_class(struct http_text text, enum http_class wanted)
{
    const char *end = text.data + text.length;
    return http_skip_class(text.data, end, wanted) == end;
}

/* Values are most of a head, so they go eight bytes at a time up to a control character. */
static inline const char *http_skip_value(const char *at, const char *end)
{
    const uint64_t ones = UINT64_MAX / 255;
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof(word));
        uint64_t below_space = word - ones * ' ';
        uint64_t is_delete = (word ^ (ones * 0x7f)) - ones;
        if ((below_space | is_delete) & ~word & (ones * 0x80))
            break;
    }
    return http_skip_class(at, end, HTTP_VALUE);
}

/* Only CRLF ends a line: parsers that disagree on a bare LF let requests be smuggled. */
static inline enum http_result http_take_line_end(const char **at, const char *end)
{
    if (end - *at < 2)
        return *at == end || **at == '\r' ? HTTP_INCOMPLETE : HTTP_MALFORMED;
    if (memcmp(*at, "\r\n", 2) != 0)
        return HTTP_MALFORMED;
    *at += 2;
    return HTTP_COMPLETE;
}

struct http_field {
    struct http_text name;
    struct http_text value;
};

/* RFC 9112 §5: no space before the colon, and no folded lines. */
static inline enum http_result http_take_field(const char **at, const char *end,
                                               struct http_field *field)
{
    const char *colon = http_skip_class(*at, end, HTTP_TOKEN);
    if (colon == end)
        return HTTP_INCOMPLETE;
    if (colon == *at || *colon != ':')
        return HTTP_MALFORMED;
    field->name = http_text_between(*at, colon);
    *at = http_skip_value(colon + 1, end);
    field->value = http_text_trim(http_text_between(colon + 1, *at));
    return http_take_line_end(at, end);
}

#endif
