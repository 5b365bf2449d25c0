/* SPDX-License-Identifier: MIT */
/* Gets hold of the pipeline that runs on an interface. */
#pragma once

#include "xdp/occupant.h"
#include "xdp/parts.h"

/*
 * With CAP_SYS_ADMIN from the kernel itself, and otherwise from a program that lends it. Errors
 * are those of parts_adopt and of a lender, who is then in `refused`. -ENOENT if nobody has it.
 */
int find_parts(const struct pipeline_config *config, const struct occupant *occupant,
               struct parts *parts, struct pipeline_loan *refused);
