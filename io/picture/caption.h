/* Short text about the parts of a graph. No weight is read for it. */
#pragma once

#include "ir/graph/model.h"

/* Valid UTF-8 of bounded length, with control characters spelled out. */
const char *oo_caption(oo_arena *arena, const char *text);
/* A value without a name yet is %ID. */
const char *oo_value_caption(oo_arena *arena, const oo_value *value);
const char *oo_type_caption(oo_arena *arena, const oo_value *value);
/* Relu, or com.acme.Warp */
const char *oo_operator_caption(oo_arena *arena, const oo_node *node);
/* axis=1, perm=[1, 0]; subgraphs are left out. */
const char *oo_attrs_caption(oo_arena *arena, const oo_node *node, const char *separator);
/* The elements of a tensor of a few; else "". */
const char *oo_elements_caption(oo_arena *arena, const oo_tensor *tensor);
