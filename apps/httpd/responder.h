/* SPDX-License-Identifier: MIT */
/* Turns requests into replies. One for each worker; it knows files, but no connections. */
#ifndef HTTPD_RESPONDER_H
#define HTTPD_RESPONDER_H

#include <limits.h>

#include "common/counters.h"
#include "http/date.h"
#include "httpd/cache.h"
#include "httpd/reply.h"

struct responder {
    const char *root;
    uint32_t primes_below;
    bool closing; /* every reply ends its connection */
    uint64_t batch;
    int64_t second;      /* since 1970 */
    int64_t second_ends; /* on the monotonic clock */
    struct counter cache_hits;
    char date[HTTP_DATE_LENGTH];
    char path[PATH_MAX];
    /* The longest reply is a redirect that encodes every byte of the longest target. */
    char scratch[3 * HTTP_REQUEST_HEAD_LIMIT + 1024];
    struct cache cache;
};

/* The responder must be all zero. */
bool responder_init(struct responder *responder, const char *root, uint32_t primes_below);
void responder_free(struct responder *responder);

/* Call it after each wait: the requests that follow see every change that was made before. */
void responder_start_batch(struct responder *responder, int64_t now);

void responder_answer(struct responder *responder, const struct http_request *request,
                      struct reply *reply);

/* Answers a malformed request with its refusal and its problem, and ends the connection. */
void responder_refuse(struct responder *responder, const struct http_request *request,
                      struct reply *reply);

#endif
