/* The types of values. They are immutable and shared; NULL means that nothing is known. */
#pragma once

#include "ir/dims/dim.h"
#include "ir/types/tensor.h"

typedef enum {
    OO_TYPE_UNSET,
    OO_TYPE_TENSOR,
    OO_TYPE_SEQUENCE,
    OO_TYPE_OPTIONAL,
    OO_TYPE_MAP,
    OO_TYPE_SPARSE,
    OO_TYPE_OPAQUE,
} oo_type_kind;

enum {
    OO_UNRANKED = -1
};

/* The rarely used parts of a declared type. */
typedef struct {
    const char *denotation;
    const char *const *dim_denotations; /* NULL, or one for each dimension */
    const char *opaque_domain, *opaque_name;
    oo_bytes opaque; /* unknown fields */
} oo_type_notes;

typedef struct oo_type oo_type;
struct oo_type {
    oo_type_kind kind;
    oo_dtype dtype; /* a tensor's elements, a map's keys */
    int rank;       /* OO_UNRANKED for all but tensors with a shape */
    const oo_dim *const *dims;
    const oo_type *element; /* what a sequence, optional or map holds */
    /* Inferred for sequences: the length, and where that is a small constant, each item's type. */
    const oo_dim *length;
    const oo_type *const *items;
    const oo_tensor *const *item_values; /* set with `items`: each one's `known`, or NULL */
    const oo_type_notes *notes;
};

/* Copies `dims`, which may be NULL for all unknown. */
const oo_type *oo_tensor_type(oo_ctx *ctx, oo_dtype dtype, int rank, const oo_dim *const *dims);
const oo_type *oo_static_type(oo_ctx *ctx, oo_dtype dtype, oo_ints dims);
const oo_type *oo_container_type(oo_ctx *ctx, oo_type_kind kind, const oo_type *element);
const oo_type *oo_type_of_tensor(oo_ctx *ctx, const oo_tensor *tensor);
const oo_type *oo_type_with_dtype(oo_ctx *ctx, const oo_type *tensor, oo_dtype dtype);

/* The same knowledge, unknowns included. This does not prove that two shapes are equal. */
bool oo_type_identical(const oo_type *a, const oo_type *b);
/* No value can have both types. */
bool oo_types_contradict(const oo_type *a, const oo_type *b);
/* For messages: float[batch,3], seq(int64[]). */
const char *oo_type_text(oo_arena *arena, const oo_type *type);
