/* SPDX-License-Identifier: MIT */
#include "xdp/boot_clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    NS_PER_SECOND = 1000000000
};

/* What a time namespace adds to CLOCK_BOOTTIME. BPF programs are in none. */
static int64_t offset;

static void read_offset(void)
{
    FILE *file = fopen("/proc/self/timens_offsets", "re");
    char line[128];

    if (!file)
        return;
    while (fgets(line, sizeof(line), file)) {
        /* The clock's name, seconds and nanoseconds. */
        char *rest = line + strcspn(line, " ");
        if (strncmp(line, "boottime ", strlen("boottime ")) == 0) {
            offset = strtoll(rest, &rest, 10) * NS_PER_SECOND;
            offset += strtoll(rest, NULL, 10);
        }
    }
    fclose(file);
}

uint64_t boot_clock_now(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct timespec now;

    pthread_once(&once, read_offset);
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)(now.tv_sec * NS_PER_SECOND + now.tv_nsec - offset);
}
