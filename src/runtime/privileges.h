/* SPDX-License-Identifier: MIT */
/* The process's open stacks, all of whose threads pillion_drop_privileges has to replace. */
#pragma once

#include "runtime/stack.h"

void privileges_add_stack(struct pillion *stack);
void privileges_remove_stack(struct pillion *stack);
