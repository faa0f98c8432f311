/* What the training passes ask of the main graph's inputs and outputs. */
#pragma once

#include "ir/build/builder.h"
#include "passes/analysis/interface.h"
#include "passes/manager/pass.h"

_Noreturn void oo_refuse_training(const oo_run *run, const char *message, const char *hint);
/* A usage error if the option was given although it means nothing for the pass's `kind=`. */
void oo_check_option_applies(const oo_run *run, const char *key, bool applies);

oo_values oo_output_values(oo_arena *arena, const oo_graph *graph);
/* In order of preference; it refuses a model that has none. */
oo_outputs oo_require_float_outputs(const oo_run *run);
/* The inputs whose new values are outputs. */
oo_map oo_mutated_names(oo_arena *arena, const oo_graph *graph);
/* The position of the one value that the argument names; `what` is "output" or the like. */
int oo_select_one(const oo_run *run, const oo_argument *argument, const char *what,
                  oo_values values);
/* The same among all values of the main graph, where an index counts the outputs. */
oo_value *oo_select_value(const oo_run *run, const oo_argument *argument);

/* Lists a computed value as the output that a loop feeds back to `target`, named after that. */
void oo_add_update(oo_builder *b, oo_map *taken, const oo_value *target, oo_value *value,
                   oo_role role, const oo_type *type);
