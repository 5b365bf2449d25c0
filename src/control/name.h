/* SPDX-License-Identifier: MIT */
/*
 * A control socket's name: "@pillion/IFINDEX/PID/RANDOM". An abstract name belongs to a network
 * namespace and goes with its process. The random part keeps anyone from taking it first.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct control_name {
    int ifindex; /* 0 for a program without an interface */
    int pid;     /* in the program's own PID namespace */
    uint64_t random;
};

socklen_t control_name_address(const struct control_name *name, struct sockaddr_un *address);
/* From the text that follows the "@". */
bool control_name_parse(const char *text, struct control_name *name);
