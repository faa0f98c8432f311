/* The inputs and outputs of a graph with a signature. */
#pragma once

#include "ir/build/builder.h"

/* Makes an initializer an input that a caller may override, or gives an input another role. */
void oo_expose_input(oo_value *value, oo_role role);
/* Makes an input that has a default a constant. */
void oo_conceal_input(oo_value *value);
/* Adds an output under `name`, or under that with a suffix if it is `taken`. */
oo_output *oo_add_named_output(oo_builder *b, oo_map *taken, const char *name, oo_value *value,
                               const oo_type *type);
/* The outputs that `loss` and `joint` choose from, in order: first those that `append` or `head`
 * added last, and no mutations. */
typedef OO_VEC(oo_output *) oo_outputs;
oo_outputs oo_outputs_by_preference(oo_arena *arena, const oo_graph *graph);
bool oo_is_preferred_output(const oo_output *output);
/* Prefers the outputs from `first` on to all before, in their metadata. */
void oo_prefer_outputs(oo_graph *graph, int first);
/* Puts the inputs and outputs in the contract's order of roles, and marks the model as signed. */
void oo_order_interface(oo_model *model);
/* Removes a signature of user inputs and outputs alone, which says nothing. */
void oo_drop_idle_signature(oo_model *model);
