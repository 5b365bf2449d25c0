/* SPDX-License-Identifier: MIT */
#pragma once

#include "frames.h"

struct options {
    struct pattern pattern;
    bool listen;
    const char *device;
    uint64_t rate;
    uint64_t count;
    uint64_t duration_ns;
};

/* Exits on wrong usage, which includes an address that is not allowed. */
struct options options_parse(int argc, char **argv);
