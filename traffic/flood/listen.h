/* SPDX-License-Identifier: MIT */
/* Counts the packets that arrive from one network for another, without reading any of them. */
#pragma once

#include "network.h"

/* Returns a socket that counts from now on. */
int listen_open(const char *device, int ifindex, const struct network *from,
                const struct network *to);

/* The packets since the last call. The kernel's counter has 32 bits, so ask every few seconds. */
uint32_t listen_take_count(int socket);
