/* SPDX-License-Identifier: MIT */
/* What the tests read and set of their own process and network namespace. */
#include "rig.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

int entries_in(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;
    assert_non_null(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

long resident_kib(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(fgets(line, sizeof(line), file));
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * (getpagesize() / 1024);
}

void set_in_our_namespace(const char *path, const char *value)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(value, file);
    assert_int_equal(fclose(file), 0);
}

bool port_is_free(uint16_t port)
{
    struct address address = address_of("0.0.0.0", port);
    int rival = socket(AF_INET, SOCK_STREAM, 0);
    bool is_free = bind(rival, &address.any, address.length) == 0;
    assert_true(is_free || errno == EADDRINUSE);
    close(rival);
    return is_free;
}
