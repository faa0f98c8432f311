/* A model and its local functions. */
#pragma once

#include "ir/graph/graph.h"

/* With an empty main graph. */
oo_model *oo_model_new(oo_ctx *ctx);

/* Zero if the domain is not imported. */
int64_t oo_opset_version(const oo_opsets *opsets, const char *domain);
void oo_set_opset(oo_ctx *ctx, oo_opsets *opsets, const char *domain, int64_t version);
/* The imports in force in a graph: its function's, or the model's. */
oo_opsets *oo_graph_opsets(const oo_graph *graph);
/* Of the default domain. */
int64_t oo_graph_opset(const oo_graph *graph);
/* Never lowers it. Leaving IR 3 takes the initializers off the inputs, so they stay constants. */
void oo_raise_ir_version(oo_model *model, int64_t version);

/* With an empty body. Fails if the model has one of that name already. */
oo_function *oo_add_function(oo_model *model, const char *domain, const char *name,
                             const char *overload);
void oo_remove_function(oo_model *model, oo_function *function);
oo_function *oo_find_function(const oo_model *model, const char *domain, const char *name,
                              const char *overload);
/* NULL unless the node calls a local function. */
oo_function *oo_callee(const oo_node *node);

/* Sets `schema` and `op` from the node's names and its graph's opset. `op` stays unknown, so that
 * passes leave the node alone, if it does not fit the schema, takes an attribute from a function's
 * caller, or has a form from before opset 7. */
void oo_node_resolve(oo_node *node);
/* Why the node does not fit the schema, in `arena`; NULL if it does. */
const char *oo_schema_mismatch(oo_arena *arena, const oo_node *node, const oo_schema *schema);

/* Makes every node stale. */
void oo_invalidate_inference(oo_model *model);

/* The inputs, then the other initializers. */
oo_values oo_graph_sources(oo_arena *arena, const oo_graph *graph);

/* Visits a graph and then those inside it; or the main graph's, and then each function's. */
typedef void oo_graph_visitor(oo_graph *graph, void *argument);
void oo_visit_graphs(oo_graph *graph, oo_graph_visitor *visit, void *argument);
void oo_visit_model(oo_model *model, oo_graph_visitor *visit, void *argument);

/* The values from outside that a node's subgraphs read, once each, in order of first use. */
oo_values oo_captures(oo_arena *arena, const oo_node *node);
