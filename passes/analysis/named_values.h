/* The values that a pass's options can name, and what a file says of them. */
#pragma once

#include "ir/graph/model.h"

/* Every value of the graph itself, after `first`, which are those that an index counts. */
oo_values oo_nameable_values(oo_arena *arena, const oo_graph *graph, oo_values first);
/* Every value of the graph and of its subgraphs. */
oo_values oo_nested_values(oo_arena *arena, oo_graph *graph);
/* NULL if the graph has no such input. */
oo_value *oo_input_named(const oo_graph *graph, const char *name);
/* The inferred type, with the declared rank and sizes where inference has none; or NULL. Those are
 * the file's word and no proof. */
const oo_type *oo_described_type(const oo_value *value);
/* An input or output of the model. */
bool oo_is_port(const oo_value *value);
/* Neither a caller nor a checkpoint knows it by its name, which may therefore change. */
bool oo_is_inner_result(const oo_value *value);
