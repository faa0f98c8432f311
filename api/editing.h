/* What every edit by the user goes through, and what is owed to the model afterwards. Arguments are
 * checked in the API, since passes trust theirs. */
#pragma once

#include "api/handles.h"
#include "ir/build/builder.h"

/* oo_api_edit, for an edit of that graph, which may be NULL. */
onnxopt_status oo_api_edit_graph(oo_graph *graph, void (*body)(void *), void *argument);
/* The same for building, which also fails if the builder did. True on success. */
bool oo_api_build(onnxopt_builder *builder, void (*body)(void *), void *argument);
/* One that keeps the model's opset, and lasts as long as the context. */
oo_builder *oo_api_new_builder(oo_graph *graph, oo_node *before);
void oo_api_check_built(const oo_builder *b);

/* These fail unless the graph is still part of its model; or it may read the value. */
void oo_api_require_live(const oo_graph *graph);
void oo_api_require_visible(const oo_graph *graph, const oo_value *value);
/* A function imports a domain at its model's version, and both import a new one at `otherwise`,
 * unless that is zero. */
void oo_api_import_domain(oo_graph *graph, const char *domain, int64_t otherwise);

/* A draft is a subgraph that the user has made, and that no node has taken yet. */
void oo_api_note_draft(oo_graph *graph);
bool oo_api_is_draft(const oo_graph *graph);
void oo_api_note_function_edit(oo_function *function);
/* After a constant has changed in place, no builder may give it out for its old elements. */
void oo_api_stop_sharing_constants(oo_model *model);

/* Makes inference see the edits of functions, which by themselves leave no call stale. */
void oo_api_refresh_calls(oo_model *model);
/* Removes the drafts, puts the edited functions in order and updates their calls. */
void oo_api_finish_edits(oo_model *model);
