/* Telling a model's output head, which gets no adapter by default, from its other layers. */
#pragma once

#include "passes/adapters/linear_layer.h"

/* Sets `is_head` of the layers, which have their names. */
void oo_find_heads(oo_arena *arena, oo_model *model, oo_layers layers);
