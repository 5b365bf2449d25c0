/* SPDX-License-Identifier: MIT */
/* What is known of drivers by their names. */
#ifndef PILLION_DOCTOR_DRIVER_H
#define PILLION_DOCTOR_DRIVER_H

#include <stdbool.h>

/* Whether it restarts its queues or its link when native XDP is attached or detached. */
bool driver_restarts_for_xdp(const char *driver);

#endif
