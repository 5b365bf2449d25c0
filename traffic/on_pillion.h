/* SPDX-License-Identifier: MIT */
/* For the programs here that run on libpillion. */
#pragma once

#include <pillion.h>

#include "program.h"

/* One worker, with the default settings. `xdp_mode` may be NULL. A failure ends the program. */
struct pillion *open_stack(const char *device, const char *xdp_mode);
