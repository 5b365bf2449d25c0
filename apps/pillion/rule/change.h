/* SPDX-License-Identifier: MIT */
/* What every edit of the rules goes through. */
#ifndef PILLION_RULE_CHANGE_H
#define PILLION_RULE_CHANGE_H

#include "guard/rules/rules.h"
#include "pillion/block/lockout.h"

struct change {
    const char *device;
    struct caution caution;
    bool starts_afresh; /* it needs nothing of what the maps hold */
    bool adds;          /* only then is the stage turned on */
    /* Edits the copy, or logs why not. */
    bool (*edit)(struct rule_set *rules, const void *context);
    const void *context;
};

/* Gives the rules that are then in force, or logs why not and gives NULL. */
const struct rule_set *change_rules(const struct change *change);

#endif
