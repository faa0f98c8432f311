/* What runtimes ask of a node that the user has made, beyond what its schema says. */
#pragma once

#include "ir/graph/model.h"

/* Fails unless the node's tensors, references and subgraphs suit it. It must have been inferred.
 * Inputs of its subgraphs that have no declared type get the inferred one. */
void oo_api_accept_node(oo_node *node);
/* Fails where branches, or iterations, give different types. The model must be verified and
 * inferred. */
void oo_api_check_subgraph_results(oo_model *model);
/* Fails unless a call gives its function's body all that it needs. */
void oo_api_check_call(const oo_node *call);
/* Whether a call may give that attribute. */
bool oo_api_function_takes(const oo_function *function, const char *name);
