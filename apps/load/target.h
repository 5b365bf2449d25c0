/* SPDX-License-Identifier: MIT */
/* What the workers need to know of the server: where it is, what to send and what to expect. */
#ifndef LOAD_TARGET_H
#define LOAD_TARGET_H

#include <netdb.h>

#include "load/settings.h"

struct target {
    struct addrinfo *addresses;
    struct http_text request;
    struct http_text expected; /* its data is NULL without --expect */
};

/* Logs the cause of a failure. Call target_free either way. */
bool target_prepare(struct target *target, const struct settings *settings);
void target_free(struct target *target);

/* Writes the address and port as in a URL. */
void target_name_address(const struct addrinfo *address, char *name, size_t size);

#endif
