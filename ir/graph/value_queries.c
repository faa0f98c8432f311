#include "ir/graph/value_queries.h"

#include <string.h>

enum {
    LONGEST_LIST = 4096
};

static const oo_type *tensor_type(const oo_value *value)
{
    return value && value->type && value->type->kind == OO_TYPE_TENSOR ? value->type : NULL;
}

static oo_ctx *ctx_of(const oo_value *value)
{
    return oo_graph_ctx(value->graph);
}

oo_dtype oo_dtype_of(const oo_value *value)
{
    return tensor_type(value) ? value->type->dtype : OO_UNDEFINED;
}

int oo_rank(const oo_value *value)
{
    return tensor_type(value) ? value->type->rank : OO_UNRANKED;
}

const oo_dim *oo_dim_of(const oo_value *value, int64_t axis)
{
    return oo_normalize_axis(&axis, oo_rank(value)) ? value->type->dims[axis] : NULL;
}

int64_t oo_static_dim(const oo_value *value, int64_t axis)
{
    int64_t size = -1;
    return oo_dim_is_constant(oo_dim_of(value, axis), &size) && size >= 0 ? size : -1;
}

int64_t oo_static_count(const oo_value *value)
{
    int64_t count = oo_rank(value) == OO_UNRANKED ? -1 : 1;
    for (int i = 0; i < oo_rank(value); i++) {
        int64_t size = oo_static_dim(value, i);
        if (size < 0 || __builtin_mul_overflow(count, size, &count))
            return -1;
    }
    return count;
}

bool oo_static_shape(const oo_value *value, oo_ints *dims)
{
    if (oo_static_count(value) < 0)
        return false;
    int64_t *sizes = OO_NEW_ARRAY(ctx_of(value)->arena, int64_t, oo_rank(value));
    for (int i = 0; i < oo_rank(value); i++)
        sizes[i] = oo_static_dim(value, i);
    *dims = (oo_ints){sizes, oo_rank(value)};
    return true;
}

bool oo_same_shape(const oo_value *a, const oo_value *b)
{
    if (a && a == b)
        return true;
    if (oo_rank(a) == OO_UNRANKED || oo_rank(a) != oo_rank(b))
        return false;
    for (int i = 0; i < oo_rank(a); i++)
        if (!oo_dim_equal(a->type->dims[i], b->type->dims[i]))
            return false;
    return true;
}

static const oo_tensor *attr_as_tensor(oo_arena *arena, oo_dtype dtype, oo_ints dims,
                                       const void *data)
{
    oo_tensor *tensor = oo_tensor_header(arena, dtype, dims);
    tensor->data = oo_memdup(arena, data, tensor->size);
    return tensor;
}

const oo_tensor *oo_tensor_of_attr(oo_arena *arena, const oo_attr *attr)
{
    oo_ints scalar = {0};
    oo_ints list = OO_INTS(attr->count);
    switch (attr->kind) {
    case OO_ATTR_FLOAT:
        return attr_as_tensor(arena, OO_FLOAT, scalar, &attr->f);
    case OO_ATTR_INT:
        return attr_as_tensor(arena, OO_INT64, scalar, &attr->i);
    case OO_ATTR_STRING:
        return attr_as_tensor(arena, OO_STRING, scalar, &attr->s);
    case OO_ATTR_FLOATS:
        return attr_as_tensor(arena, OO_FLOAT, list, attr->floats);
    case OO_ATTR_INTS:
        return attr_as_tensor(arena, OO_INT64, list, attr->ints);
    case OO_ATTR_STRINGS:
        return attr_as_tensor(arena, OO_STRING, list, attr->strings);
    case OO_ATTR_TENSOR:
        return attr->tensor;
    default:
        return NULL;
    }
}

const oo_tensor *oo_constant_node_tensor(const oo_node *node)
{
    if (!node || node->op != OO_OP_Constant || node->attr_count != 1)
        return NULL;
    const oo_attr *attr = node->attrs;
    if (attr->kind == OO_ATTR_TENSOR)
        return attr->tensor;
    if (!node->stale && node->outputs[0]->known)
        return node->outputs[0]->known;
    return oo_tensor_of_attr(oo_node_ctx(node)->arena, attr);
}

const oo_tensor *oo_stored_constant(const oo_value *value)
{
    if (!value || value->pinned)
        return NULL;
    if (value->producer)
        return oo_constant_node_tensor(value->producer);
    if (value->input && value->graph->model->ir_version >= 4)
        return NULL;
    return oo_value_note(value, OO_VARIABLE_KEY) ? NULL : value->initializer;
}

const oo_tensor *oo_constant(const oo_value *value)
{
    return value && value->known ? value->known : oo_stored_constant(value);
}

const oo_tensor *oo_small_constant(const oo_value *value, int64_t limit)
{
    const oo_tensor *tensor = oo_constant(value);
    if (!tensor || tensor->count > limit)
        return NULL;
    bool real = oo_dtype_is_float(tensor->dtype) || oo_dtype_is_integer(tensor->dtype) ||
                tensor->dtype == OO_BOOL;
    return real && oo_tensor_available(ctx_of(value), tensor)
               ? oo_tensor_load(ctx_of(value)->arena, tensor)
               : NULL;
}

bool oo_constant_ints(const oo_value *value, oo_ints *values)
{
    const oo_tensor *tensor = oo_constant(value);
    if (!tensor || oo_dtype_is_float(tensor->dtype))
        return false;
    tensor = oo_small_constant(value, LONGEST_LIST);
    if (!tensor)
        return false;
    if (tensor->dtype == OO_INT64 && (uintptr_t)tensor->data % sizeof(int64_t) == 0) {
        *values = (oo_ints){tensor->data, (int)tensor->count};
        return true;
    }
    int64_t *items = OO_NEW_ARRAY(ctx_of(value)->arena, int64_t, tensor->count);
    for (int64_t i = 0; i < tensor->count; i++)
        items[i] = oo_tensor_int(tensor, i);
    *values = (oo_ints){items, (int)tensor->count};
    return true;
}

bool oo_constant_number(const oo_value *value, double *number)
{
    const oo_tensor *tensor = oo_small_constant(value, 1);
    if (!tensor || tensor->count != 1)
        return false;
    *number = oo_tensor_double(tensor, 0);
    return true;
}

const char *oo_value_note(const oo_value *value, const char *key)
{
    const char *text = value->info ? oo_notes_get(value->info->notes, key) : NULL;
    return text || !value->input ? text : oo_notes_get(value->input->notes, key);
}

const char *oo_exported_kind(const oo_value *value)
{
    return oo_value_note(value, "pkg.torch.export.graph_signature.InputSpec.kind");
}
