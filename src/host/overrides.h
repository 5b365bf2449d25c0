/* SPDX-License-Identifier: MIT */
/* Routes or neighbours that the program has given, and that go before Linux's. */
#pragma once

#include "host/prefix.h"
#include "wire/segment.h"

enum {
    OVERRIDES_MAX = 1024
};

struct override {
    struct prefix prefix;
    union {
        struct ip_address gateway; /* zero for addresses on the link */
        uint8_t mac[MAC_SIZE];
    };
};

struct overrides {
    uint32_t count;
    struct override entries[OVERRIDES_MAX];
};

/* It replaces one for the same prefix. False if there is no room. */
bool overrides_add(struct overrides *overrides, const struct override *entry);
/* The longest match, or NULL. */
const struct override *overrides_find(const struct overrides *overrides,
                                      const struct ip_address *address);
