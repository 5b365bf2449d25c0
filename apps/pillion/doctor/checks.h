/* SPDX-License-Identifier: MIT */
/* Each adds its findings. A port of 0 means that none was named. */
#ifndef PILLION_DOCTOR_CHECKS_H
#define PILLION_DOCTOR_CHECKS_H

#include "pillion/doctor/facts.h"
#include "pillion/doctor/findings.h"

/* These ask Linux. The first also completes the facts. */
void check_kernel(json_t *findings, struct facts *facts);
void check_limits(json_t *findings, const struct facts *facts, unsigned port);
void check_port(json_t *findings, const struct facts *facts, unsigned port);
void check_firewall(json_t *findings, const struct facts *facts, unsigned port);

/* These only judge the facts. */
void check_link(json_t *findings, const struct facts *facts);
void check_driver(json_t *findings, const struct facts *facts);
void check_queues(json_t *findings, const struct facts *facts);
void check_programs(json_t *findings, const struct facts *facts);

/* programs.c: a new array of the running programs' listeners, with each address and port once. */
json_t *running_listeners(const struct facts *facts);

#endif
