/* Finding a model's linear layers. */
#pragma once

#include "passes/adapters/linear_layer.h"

/* The model's values must have their names. */
oo_layers oo_find_layers(oo_arena *arena, const oo_weight_survey *survey);
