/* SPDX-License-Identifier: MIT */
#include "guard/plan.h"

#include "guard/lists/lists.h"
#include "guard/onward/spread.h"
#include "guard/rules/rules.h"

void plan_stages(struct recipe *recipe, uint32_t stages)
{
    if (stages & ~recipe->stages & STAGE_LISTS)
        lists_plan(recipe, LISTS_DEFAULT_CAPACITY);
    if (stages & ~recipe->stages & STAGE_RULES)
        rules_plan(recipe);
    if (stages & ~recipe->stages & STAGE_SPREAD)
        spread_plan(recipe);
    recipe->stages |= stages;
}
