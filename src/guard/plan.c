/* SPDX-License-Identifier: MIT */
#include "guard/plan.h"

void plan_stages(struct recipe *recipe, uint32_t stages)
{
    recipe->stages |= stages;
}
