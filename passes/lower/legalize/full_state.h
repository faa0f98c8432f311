/* Optimizer state for a runtime on which it cannot start as a single zero. */
#pragma once

#include "ir/graph/model.h"

/* Gives each piece of state its parameter's shape. False if all had it already. */
bool oo_give_state_full_shapes(oo_arena *arena, oo_model *model);
