/* SPDX-License-Identifier: MIT */
/* The main configuration file, and what the program sets with mtcp_setconf. */
#pragma once

#include <mtcp_api.h>
#include <net/if.h>
#include <pillion.h>
#include <sched.h>
#include <stdbool.h>

enum {
    MAX_CORES = 256,
    MAX_PORTS = 32
};

struct settings {
    struct mtcp_conf conf;
    enum pillion_io io;
    enum pillion_xdp_mode xdp_mode;
    enum pillion_congestion congestion;
    bool multiprocess;
    bool prints_statistics;
    cpu_set_t core_mask; /* empty unless given */
    unsigned port_count; /* 0 with PILLION_IO_KERNEL */
    char ports[MAX_PORTS][IF_NAMESIZE];
};

#define DEFAULT_SETTINGS              \
    {                                 \
        .conf = {                     \
            .max_concurrency = 10000, \
            .max_num_buffers = 10000, \
            .rcvbuf_size = -1,        \
            .sndbuf_size = -1,        \
            .tcp_timeout = 30000      \
        }                             \
    }

/* Lays the file over the settings, and fills in the defaults. False once a notice has told why. */
bool settings_read(struct settings *settings, const char *path);
