/* SPDX-License-Identifier: MIT */
#include "control/name.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "pillion/"

socklen_t control_name_address(const struct control_name *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
                          PREFIX "%d/%d/%016" PRIx64, name->ifindex, name->pid, name->random);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

bool control_name_parse(const char *text, struct control_name *name)
{
    char *end;
    if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return false;
    name->ifindex = (int)strtol(text + strlen(PREFIX), &end, 10);
    if (*end != '/')
        return false;
    name->pid = (int)strtol(end + 1, &end, 10);
    if (*end != '/')
        return false;
    name->random = strtoull(end + 1, NULL, 16);

    struct sockaddr_un address;
    control_name_address(name, &address);
    return name->ifindex >= 0 && name->pid > 0 && strcmp(address.sun_path + 1, text) == 0;
}
