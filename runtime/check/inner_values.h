/* Looking at the values inside a model. */
#pragma once

#include "runtime/check/trial.h"

/* Makes it an output, if a node computes it. It may be NULL. */
void oo_expose(oo_value *value);
void oo_remove_dead_nodes(oo_graph *graph);
/* Runs the model once. From the name of each input and output to its oo_datum. */
oo_map oo_trial_values(oo_arena *arena, oo_trial *trial, const oo_runtime *runtime,
                       oo_model *model);
