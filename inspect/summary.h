/* How large a model is, and which operators it holds. No weight is read. */
#pragma once

#include "ir/graph/model.h"

typedef struct {
    const char *name; /* Relu, or with another domain com.acme.Warp */
    int64_t count;
} oo_operator_count;

/* Subgraphs and the bodies of functions count too, each once. */
typedef struct {
    int64_t opset; /* of the default domain */
    int64_t inputs, outputs, nodes, initializers, functions;
    uint64_t weight_bytes;               /* initializers, and tensors in attributes */
    OO_VEC(oo_operator_count) operators; /* by name */
} oo_summary;

oo_summary oo_summarize(oo_arena *arena, oo_model *model);

typedef struct {
    const char *name;
    int64_t before, after;
} oo_operator_change;
typedef OO_VEC(oo_operator_change) oo_operator_changes;

/* The operators whose counts differ, by name. */
oo_operator_changes oo_compare_operators(oo_arena *arena, const oo_summary *before,
                                         const oo_summary *after);
