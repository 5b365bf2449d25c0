/* SPDX-License-Identifier: MIT */
/* An answer that is ready to send, and the writing of its head. */
#ifndef HTTPD_REPLY_H
#define HTTPD_REPLY_H

#include "http/conditions.h"
#include "httpd/version.h"

enum ending {
    ENDING_NONE,   /* the connection stays open */
    ENDING_CLOSE,  /* the client has nothing more on its way */
    ENDING_LINGER, /* it may have, and a close would meet that with a reset */
};

/* Bytes that are still to be read from a file. */
struct file_part {
    int descriptor; /* open, and owned by the holder, only if the range is not empty */
    struct http_range range;
    struct file_version version;
};

struct reply {
    struct http_text bytes; /* valid until the next reply is made */
    struct file_part file;  /* follows the bytes */
    unsigned status;
    enum ending ending;
};

/* A file as a response describes it. */
struct document {
    struct http_resource resource;
    const char *media_type;
    char tag[VERSION_TAG_SIZE];
};

void document_init(struct document *document, struct http_text path,
                   const struct file_version *version, int64_t now);

/* The status line and the fields that every response has. */
void reply_write_start(struct http_writer *out, unsigned status, struct http_text date);

void reply_write_number(struct http_writer *out, const char *name, uint64_t value);

/* The fields for a 200, 206, 304, 412 or 416 about a document. */
void reply_write_document(struct http_writer *out, unsigned status, const struct document *document,
                          struct http_range range);

/* The Location of a directory that was asked for without its slash. */
void reply_write_location(struct http_writer *out, struct http_text path, struct http_text query);

#endif
