/* Questions about a value. The answers are proofs: false means no or not known. All accept NULL. */
#pragma once

#include "ir/graph/model.h"

/* Inference evaluates tensors, and tracks their contents, up to this many elements. */
enum {
    OO_SMALL_TENSOR = 64
};

/* Makes an axis non-negative. False if it is out of range or the rank is unknown. */
static inline bool oo_normalize_axis(int64_t *axis, int rank)
{
    if (rank <= 0 || *axis < -rank || *axis >= rank)
        return false;
    if (*axis < 0)
        *axis += rank;
    return true;
}

oo_dtype oo_dtype_of(const oo_value *value); /* OO_UNDEFINED unless it is a tensor */
int oo_rank(const oo_value *value);          /* or OO_UNRANKED */
/* A negative axis counts from the end. */
const oo_dim *oo_dim_of(const oo_value *value, int64_t axis);
/* -1 unless the dimension, or the number of elements, is a constant. */
int64_t oo_static_dim(const oo_value *value, int64_t axis);
int64_t oo_static_count(const oo_value *value);
bool oo_static_shape(const oo_value *value, oo_ints *dims);
bool oo_same_shape(const oo_value *a, const oo_value *b);

/* The numbers or strings that an attribute holds; NULL for other kinds. */
const oo_tensor *oo_tensor_of_attr(oo_arena *arena, const oo_attr *attr);
/* The tensor of a Constant node, in any of its dense forms; NULL for other nodes. */
const oo_tensor *oo_constant_node_tensor(const oo_node *node);
/* An initializer with this note is yet to change, so no rewrite may rely on its elements. */
#define OO_VARIABLE_KEY "onnxopt.variable"
/* What the model stores for it: a Constant node, or an initializer that no caller can override and
 * that is not variable. */
const oo_tensor *oo_stored_constant(const oo_value *value);
/* That, or what inference has computed. It may be large and still on disk. */
const oo_tensor *oo_constant(const oo_value *value);
/* A constant of at most `limit` real elements, in memory. */
const oo_tensor *oo_small_constant(const oo_value *value, int64_t limit);
/* The elements of a constant integer or bool tensor, of any rank, up to a few thousand. */
bool oo_constant_ints(const oo_value *value, oo_ints *values);
/* A constant of one element, of any rank. */
bool oo_constant_number(const oo_value *value, double *number);

/* A metadata entry of the value's value_info, or else of its entry among the inputs; or NULL. */
const char *oo_value_note(const oo_value *value, const char *key);
/* The exporter's InputSpec.kind of a value, such as "PARAMETER"; or NULL. It takes no NULL. */
const char *oo_exported_kind(const oo_value *value);
