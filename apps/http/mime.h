/* SPDX-License-Identifier: MIT */
#ifndef HTTP_MIME_H
#define HTTP_MIME_H

#include "http/text.h"

/* The media type for a path's extension, in any case, or application/octet-stream. */
const char *http_media_type(struct http_text path);

#endif
