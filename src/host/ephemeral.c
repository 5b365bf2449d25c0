/* SPDX-License-Identifier: MIT */
#include "host/ephemeral.h"

#include "wire/bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    /* Linux's defaults, for when /proc is not mounted. */
    DEFAULT_FIRST = 32768,
    DEFAULT_LAST = 60999,
    DEFAULT_MAX_MAP_COUNT = 65530,
    /*
     * Linux's connect() avoids a port that is bound, whatever the destination. So one in this many
     * is left to it, and by every Pillion program the same one. It prefers even offsets.
     */
    LEFT_ONE_IN = 32,
    LEFT_OFFSET = 30,
};

/* The caller frees it. NULL if it cannot be read. */
static char *read_setting(const char *path)
{
    char *line = NULL;
    size_t size = 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    if (getline(&line, &size, file) < 0) {
        free(line);
        line = NULL;
    }
    fclose(file);
    return line;
}

static void read_range(struct ephemeral_ports *ports)
{
    char *line = read_setting("/proc/sys/net/ipv4/ip_local_port_range");
    char *rest = NULL;
    unsigned long first = line ? strtoul(line, &rest, 10) : DEFAULT_FIRST;
    unsigned long last = line ? strtoul(rest, NULL, 10) : DEFAULT_LAST;
    ports->first = (uint32_t)first;
    ports->count = (uint32_t)(last - first + 1);
    free(line);
}

/* Such as "8080,9000-9010". */
static void read_exclusions(struct ephemeral_ports *ports)
{
    char *line = read_setting("/proc/sys/net/ipv4/ip_local_reserved_ports");
    for (char *at = line; at && *at >= '0' && *at <= '9'; at += *at == ',') {
        unsigned long port = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : port;
        for (; port <= last && port <= UINT16_MAX; port++)
            ports->excluded[port / 8] |= 1U << port % 8;
    }
    free(line);
}

static bool are_coprime(uint32_t a, uint32_t b)
{
    while (b) {
        uint32_t rest = a % b;
        a = b;
        b = rest;
    }
    return a == 1;
}

void ephemeral_ports_init(struct ephemeral_ports *ports, uint64_t random)
{
    read_range(ports);
    read_exclusions(ports);
    ports->cursor = (uint32_t)random % ports->count;
    ports->step = (uint32_t)(random >> 32) % ports->count;
    while (!are_coprime(ports->step, ports->count))
        ports->step++;
}

uint16_t ephemeral_ports_next(struct ephemeral_ports *ports)
{
    ports->cursor = (ports->cursor + ports->step) % ports->count;
    uint32_t port = ports->first + ports->cursor;
    bool is_left = ports->cursor % LEFT_ONE_IN == LEFT_OFFSET;
    return is_left || ports->excluded[port / 8] & 1U << port % 8 ? 0 : (uint16_t)port;
}

struct port_budget port_budget_read(void)
{
    struct rlimit descriptors = {0};
    char *line = read_setting("/proc/sys/vm/max_map_count");
    unsigned long mappings = line ? strtoul(line, NULL, 10) : DEFAULT_MAX_MAP_COUNT;
    free(line);
    getrlimit(RLIMIT_NOFILE, &descriptors);
    return (struct port_budget){(uint32_t)(mappings / 2),
                                (uint32_t)min_u64(descriptors.rlim_cur / 2, UINT32_MAX)};
}
