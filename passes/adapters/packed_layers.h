/* Matrices that hold several layers side by side, such as the queries', keys' and values'. */
#pragma once

#include "passes/adapters/linear_layer.h"

/* Sets the parts of the layers, which have their names. */
void oo_find_parts(oo_arena *arena, oo_layers layers);
