/* Attributes, between the public struct and the library's own. */
#pragma once

#include "api/editing.h"

/* False when out of memory, or if either pointer is NULL. Call it outside oo_api_call. */
bool oo_api_give_attribute(oo_ctx *ctx, const oo_attr *attr, onnxopt_attribute *attribute);
/* Checks the user's attributes for a node of `graph`. The result lives in `arena`. */
oo_attrs oo_api_take_attributes(oo_arena *arena, const oo_graph *graph,
                                const onnxopt_attribute *attributes, size_t count);
