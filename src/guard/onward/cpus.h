/* SPDX-License-Identifier: MIT */
/* Lists of CPUs, such as "0-3,8", and which CPUs this machine has. */
#pragma once

#include "guard/onward/words.h"

#include <sched.h>

enum {
    CPUS_TEXT_SIZE = 4 * CPU_SETSIZE
};

bool cpus_parse(const char *text, cpu_set_t *cpus, char why[ONWARD_MESSAGE_SIZE]);
const char *cpus_format(const cpu_set_t *cpus, char text[CPUS_TEXT_SIZE]);

bool cpus_read_online(cpu_set_t *online, char why[ONWARD_MESSAGE_SIZE]);
/* False, naming them, if some are offline or cannot exist. */
bool cpus_are_online(const cpu_set_t *cpus, char why[ONWARD_MESSAGE_SIZE]);
/* One more than the number of the last CPU that could come online, but at most CPU_SETSIZE. */
unsigned cpus_possible_end(void);
