/* SPDX-License-Identifier: MIT */
/* Conditional and partial requests for a resource that exists (RFC 9110 §13). */
#ifndef HTTP_CONDITIONS_H
#define HTTP_CONDITIONS_H

#include "http/range.h"
#include "http/request.h"

struct http_resource {
    const char *tag; /* a strong entity tag, with its quotes */
    int64_t modified;
    uint64_t size;
};

/* The status for a GET or HEAD: 200, 206, 304, 412 or 416. With 206 it sets the range. */
unsigned http_evaluate(const struct http_request *request, const struct http_resource *resource,
                       int64_t now, struct http_range *range);

#endif
