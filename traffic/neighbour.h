/* SPDX-License-Identifier: MIT */
/* The addresses of both ends of a link, as Linux knows them. Errors fail the program. */
#pragma once

#include "segment.h"

/* The port is left at zero. */
struct endpoint neighbour_local_endpoint(const char *device);

/* Has Linux resolve `server`, which must be on the device's own link. */
struct endpoint neighbour_resolve(const char *device, const struct sockaddr_in *server);
