/* SPDX-License-Identifier: MIT */
/* Gets hold of the pipeline that runs on an interface. */
#pragma once

#include "xdp/occupant.h"
#include "xdp/parts.h"

/*
 * With CAP_SYS_ADMIN from the kernel itself, and otherwise from pins or from a program that lends
 * it. Errors are those of parts_adopt and of a lender, who is then in `refused`. -ENOENT if nobody
 * has it, -ESTALE if it has been replaced or is going, and -EPROTO for what explain_unknown tells.
 * -EOWNERDEAD for one that its programs have left behind a dispatcher, which counts as none.
 * The interface's owner gets parts that are restricted.
 */
int find_parts(const struct pipeline_config *config, const struct occupant *occupant,
               struct parts *parts, struct pipeline_loan *refused);

/* From the kernel alone, also a leftover. Close the parts in any case. */
int find_parts_by_id(int ifindex, const struct occupant *occupant, struct parts *parts);

/* For a program: never restricted, and it may have stages that this build does not know. */
int find_parts_to_join(const struct pipeline_config *config, const struct occupant *occupant,
                       struct parts *parts, struct pipeline_loan *refused);
