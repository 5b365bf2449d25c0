/* SPDX-License-Identifier: MIT */
/* The sizes of the maps of stages that are being turned on. */
#pragma once

#include "xdp/load.h"

/* Adds those of the stages that the recipe lacks. */
void plan_stages(struct recipe *recipe, uint32_t stages);
