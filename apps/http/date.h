/* SPDX-License-Identifier: MIT */
/* HTTP's dates (RFC 9110 §5.6.7), as seconds since 1970. */
#ifndef HTTP_DATE_H
#define HTTP_DATE_H

#include "http/text.h"

enum {
    HTTP_DATE_LENGTH = sizeof("Sun, 06 Nov 1994 08:49:37 GMT") - 1
};

/* A time before 1970 or after 9999 is written as the nearest one within. */
void http_write_date(struct http_writer *writer, int64_t time);

/* Reads any of the three forms. The present settles the century of a two-digit year. */
bool http_parse_date(struct http_text text, int64_t now, int64_t *time);

#endif
