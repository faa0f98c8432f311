/* Node attributes. What they point to is immutable, subgraphs aside. */
#pragma once

#include "ir/types/type.h"

typedef struct oo_graph oo_graph;

/* Numbered as in ONNX. */
typedef enum {
    OO_ATTR_UNDEFINED,
    OO_ATTR_FLOAT,
    OO_ATTR_INT,
    OO_ATTR_STRING,
    OO_ATTR_TENSOR,
    OO_ATTR_GRAPH,
    OO_ATTR_FLOATS,
    OO_ATTR_INTS,
    OO_ATTR_STRINGS,
    OO_ATTR_TENSORS,
    OO_ATTR_GRAPHS,
    OO_ATTR_SPARSE,
    OO_ATTR_SPARSES,
    OO_ATTR_TYPE,
    OO_ATTR_TYPES,
} oo_attr_kind;

typedef struct {
    const char *name;
    oo_attr_kind kind;
    int count; /* of a list */
    union {
        float f;
        int64_t i;
        oo_bytes s;
        const oo_tensor *tensor;
        oo_graph *graph;
        const oo_sparse *sparse;
        const oo_type *type;
        const float *floats;
        const int64_t *ints;
        const oo_bytes *strings;
        const oo_tensor *const *tensors;
        oo_graph *const *graphs;
        const oo_sparse *const *sparses;
        const oo_type *const *types;
    };
    const char *reference; /* in a function: the caller's attribute that gives the value */
    const oo_notes *notes;
} oo_attr;

/* These copy nothing; oo_set_attr and the builder copy lists and strings. */
oo_attr oo_attr_int(const char *name, int64_t value);
oo_attr oo_attr_float(const char *name, float value);
oo_attr oo_attr_string(const char *name, const char *value);
oo_attr oo_attr_ints(const char *name, oo_ints values);
oo_attr oo_attr_floats(const char *name, const float *values, int count);
oo_attr oo_attr_tensor(const char *name, const oo_tensor *value);
oo_attr oo_attr_graph(const char *name, oo_graph *value);

/* With its own copy of a string or a list of numbers or strings. */
oo_attr oo_attr_copy(oo_arena *arena, oo_attr attr);
/* Same kind and bits, whatever the names. A subgraph equals only itself. */
bool oo_attr_equal(oo_ctx *ctx, const oo_attr *a, const oo_attr *b);
/* As ONNX text spells it. */
const char *oo_attr_kind_name(oo_attr_kind kind);
