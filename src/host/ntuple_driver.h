/* SPDX-License-Identifier: MIT */
/* The driver's side of ntuple.h: reading, inserting and deleting one rule. */
#pragma once

#include "host/ntuple.h"

/* Whether the driver has a table of rules at all. */
bool ntuple_driver_has_rules(const struct ntuple *ntuple);

/*
 * Looks for a rule like ours for that port: 1 with its queue and location filled in, or 0 with a
 * location at which to insert one.
 */
int ntuple_driver_find(const struct ntuple *ntuple, struct ntuple_rule *rule);

/* Where the driver chooses the location, it is filled in. */
int ntuple_driver_insert(const struct ntuple *ntuple, struct ntuple_rule *rule);

/* Also 0 if the location is empty, or now holds another rule, which stays. */
int ntuple_driver_delete(const struct ntuple *ntuple, const struct ntuple_rule *rule);
