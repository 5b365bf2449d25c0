/* SPDX-License-Identifier: MIT */
/* An interface's queues, and changes to them. */
#pragma once

#include <stdbool.h>

struct channels {
    unsigned receive;
    unsigned transmit;
    unsigned most_receive; /* that `ethtool -L` could set */
};

/* One SIOCETHTOOL command. False if it is refused. */
bool ask_driver(const char *name, void *command);

/* One of each if the driver does not tell. */
struct channels device_channels(const char *name);

/* A socket for ethtool's notices, which rtnetlink does not repeat; or a negative errno value. */
int device_watch_settings(void);
/* Reads them all. True if any was about that interface, or may have been. */
bool device_settings_changed(int socket, int ifindex);
