/* SPDX-License-Identifier: MIT */
#include "control/access.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    USUAL_OVERFLOW_USER = 65534
};

/* A number of the file's first line, counted from 0. */
static unsigned long read_number(const char *path, unsigned column, unsigned long otherwise)
{
    char line[64];
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    char *at = fgets(line, sizeof(line), file);
    fclose(file);

    unsigned long number = otherwise;
    for (unsigned i = 0; at && i <= column; i++)
        number = strtoul(at, &at, 10);
    return number;
}

uid_t control_unmapped_user(void)
{
    bool has_namespaces = access("/proc/self/ns/user", F_OK) == 0 || access("/proc/self", F_OK) < 0;
    if (!has_namespaces || read_number("/proc/self/uid_map", 2, 0) == UINT32_MAX)
        return (uid_t)-1;
    return (uid_t)read_number("/proc/sys/kernel/overflowuid", 0, USUAL_OVERFLOW_USER);
}

/* The kernel gives the client's user as our namespace sees it, so being root in another is void. */
bool control_admits(int socket, uid_t unmapped_user)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid == unmapped_user)
        return false;
    return peer.uid == 0 || peer.uid == geteuid();
}
