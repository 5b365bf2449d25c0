/* SPDX-License-Identifier: MIT */
/* A rule in the form that XDP compares, and back. */
#pragma once

#include "guard/rules/rules.h"

/* Without a slot or a salt. */
struct rule_entry entry_from_rule(const struct rule *rule);
/* Without counts. */
struct rule rule_from_entry(const struct rule_entry *entry);
