/* What runtimes ask of a node that the user has made, beyond what its schema says. */
#pragma once

#include "ir/graph/model.h"

/* Fails unless the node's tensors, references and subgraphs suit it. It must have been inferred. */
void oo_api_check_node(const oo_node *node);
/* Fails unless a call gives its function's body all that it needs. */
void oo_api_check_call(const oo_node *call);
/* Whether a call may give that attribute. */
bool oo_api_function_takes(const oo_function *function, const char *name);
