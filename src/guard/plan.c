/* SPDX-License-Identifier: MIT */
#include "guard/plan.h"

#include "guard/rules/rules.h"

void plan_stages(struct recipe *recipe, uint32_t stages)
{
    if (stages & ~recipe->stages & STAGE_RULES)
        rules_plan(recipe);
    recipe->stages |= stages;
}
