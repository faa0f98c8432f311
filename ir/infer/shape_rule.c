#include "ir/infer/shape_rule.h"

#include "ir/graph/traits.h"
#include "ir/infer/sizes.h"

#include <string.h>

enum {
    SIZE_SEARCH_STEPS = 64
};

oo_dims oo_dims_unknown(int64_t count)
{
    return (oo_dims){.count = count < 0 || count > OO_SMALL_TENSOR ? OO_UNRANKED : (int)count};
}

oo_dims oo_dims_of_ints(oo_ctx *ctx, oo_ints values)
{
    oo_dims list = oo_dims_unknown(values.count);
    for (int i = 0; i < list.count; i++)
        list.at[i] = oo_dim_constant(ctx, values.items[i]);
    return list;
}

void oo_dims_push(oo_dims *list, const oo_dim *dim)
{
    if (list->count >= 0 && list->count < OO_SMALL_TENSOR)
        list->at[list->count++] = dim;
    else
        list->count = OO_UNRANKED;
}

void oo_dims_append(oo_dims *list, const oo_dims *from, int first, int end)
{
    if (first < 0 || end > from->count || from->count < 0)
        list->count = OO_UNRANKED;
    for (int i = first; i < end && list->count >= 0; i++)
        oo_dims_push(list, from->at[i]);
}

const oo_dim *oo_dims_product(oo_ctx *ctx, const oo_dims *list, int first, int end)
{
    const oo_dim *product = list->count < 0 ? NULL : oo_dim_constant(ctx, 1);
    for (int i = first; i < end && i < list->count; i++)
        product = oo_dim_mul(ctx, product, list->at[i]);
    return product;
}

oo_dims oo_dims_broadcast(oo_ctx *ctx, const oo_dims *a, const oo_dims *b)
{
    if (a->count < 0 || b->count < 0)
        return oo_dims_unknown(OO_UNRANKED);
    oo_dims result = a->count >= b->count ? *a : *b;
    for (int back = 1; back <= a->count && back <= b->count; back++)
        result.at[result.count - back] =
            oo_dim_broadcast(ctx, a->at[a->count - back], b->at[b->count - back]);
    return result;
}

static int clarity(const oo_dim *dim)
{
    if (!dim)
        return 0;
    return oo_dim_is_constant(dim, NULL) ? 3 : oo_dim_is_nameless(dim) ? 1 : 2;
}

const oo_dim *oo_dim_either(const oo_dim *a, const oo_dim *b)
{
    return clarity(b) > clarity(a) ? b : a;
}

bool oo_axes_mask(const oo_dims *axes, int rank, uint64_t *mask)
{
    *mask = 0;
    for (int i = 0; i < axes->count; i++) {
        int64_t axis;
        if (!oo_dim_is_constant(axes->at[i], &axis) || !oo_normalize_axis(&axis, rank) ||
            axis >= OO_SMALL_TENSOR || (*mask >> axis & 1))
            return false;
        *mask |= (uint64_t)1 << axis;
    }
    return axes->count >= 0;
}

const oo_type *oo_input_type(const oo_site *site, int index)
{
    const oo_value *value = oo_input(site->node, index);
    return value ? value->type : NULL;
}

oo_dims oo_type_shape(const oo_type *type)
{
    oo_dims shape = oo_dims_unknown(type && type->kind == OO_TYPE_TENSOR ? type->rank : -1);
    for (int i = 0; type && i < shape.count; i++)
        shape.at[i] = type->dims[i];
    return shape;
}

oo_dims oo_input_shape(const oo_site *site, int index)
{
    return oo_type_shape(oo_input_type(site, index));
}

const oo_dim *oo_input_dim(const oo_site *site, int index, int axis)
{
    return oo_dim_of(oo_input(site->node, index), axis);
}

oo_dims oo_operand_dims(const oo_site *site, int index)
{
    const oo_value *value = oo_input(site->node, index);
    oo_ints ints;
    if (!value)
        return oo_operand_ints(site->node, index, &ints) ? oo_dims_of_ints(site->ctx, ints)
                                                         : oo_dims_unknown(OO_UNRANKED);
    oo_dims list = oo_dims_unknown(oo_static_count(value));
    for (int i = 0; value->contents && i < list.count; i++)
        list.at[i] = value->contents[i];
    return list;
}

const oo_dim *oo_operand_dim(const oo_site *site, int index)
{
    oo_dims list = oo_operand_dims(site, index);
    return list.count == 1 ? list.at[0] : NULL;
}

const oo_dim *oo_attr_dim(const oo_site *site, const char *name)
{
    const oo_attr *attr = oo_get_attr(site->node, name);
    return attr && attr->kind == OO_ATTR_INT ? oo_dim_constant(site->ctx, attr->i) : NULL;
}

int oo_attr_count(const oo_site *site, const char *name)
{
    const oo_attr *attr = oo_get_attr(site->node, name);
    return attr ? attr->count : 0;
}

bool oo_axis_attr(const oo_site *site, int64_t otherwise, int rank, int64_t *axis)
{
    *axis = oo_get_int(site->node, "axis", otherwise);
    return oo_normalize_axis(axis, rank);
}

static bool holds_sizes(const oo_value *value, int *steps)
{
    if (!value || --*steps < 0)
        return false;
    const oo_node *node = value->producer;
    if (value->known || !node)
        return value->known != NULL;
    switch (node->op) {
    case OO_OP_Shape:
    case OO_OP_Size:
        return true;
    case OO_OP_Concat:
        for (int i = 0; i < node->input_count; i++)
            if (!holds_sizes(oo_input(node, i), steps))
                return false;
        return true;
    case OO_OP_Cast:
        return oo_dtype_of(value) == OO_INT64 && oo_dtype_of(oo_input(node, 0)) == OO_INT64 &&
               holds_sizes(oo_input(node, 0), steps);
    default:
        return oo_copies_first_operand(oo_operator_of(node)) &&
               holds_sizes(oo_input(node, 0), steps);
    }
}

bool oo_holds_sizes(const oo_value *value)
{
    int steps = SIZE_SEARCH_STEPS;
    return holds_sizes(value, &steps);
}

bool oo_nothing_is_empty(const oo_site *site)
{
    return oo_assumes(site->node->graph->model, OO_ASSUME_NONZERO, NULL);
}

void oo_yield(oo_site *site, int output, const oo_dims *shape)
{
    if (output < site->node->output_count)
        site->results[output].shape = *shape;
}

void oo_yield_scalar(oo_site *site, int output)
{
    oo_yield(site, output, &(oo_dims){.count = 0});
}

void oo_yield_dtype(oo_site *site, int output, int64_t dtype)
{
    if (output < site->node->output_count)
        site->results[output].dtype = dtype > 0 && dtype <= INT32_MAX ? dtype : OO_UNDEFINED;
}

void oo_yield_type(oo_site *site, int output, const oo_type *type)
{
    if (output >= site->node->output_count || !type)
        return;
    oo_finding *result = &site->results[output];
    if (type->kind != OO_TYPE_TENSOR) {
        result->container = type;
        return;
    }
    result->dtype = type->dtype;
    result->shape = oo_type_shape(type);
}

void oo_yield_value(oo_site *site, int output, const oo_value *value)
{
    if (output >= site->node->output_count || !value)
        return;
    oo_yield_type(site, output, value->type);
    site->results[output].known = value->known;
    site->results[output].contents = value->contents;
}

void oo_yield_contents(oo_site *site, int output, const oo_dims *contents)
{
    if (output < site->node->output_count && contents->count >= 0)
        site->results[output].contents = (const oo_dim *const *)oo_memdup(
            site->scratch, (const void *)contents->at, sizeof contents->at);
}

void oo_infer_same_shape(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    oo_yield(site, 0, &shape);
}

oo_dims oo_broadcast_shape(const oo_site *site)
{
    int first = 0;
    while (first < site->node->input_count && !oo_input(site->node, first))
        first++;
    oo_dims shape = oo_input_shape(site, first);
    for (int i = first + 1; i < site->node->input_count; i++) {
        if (!oo_input(site->node, i))
            continue;
        oo_dims other = oo_input_shape(site, i);
        shape = oo_dims_broadcast(site->ctx, &shape, &other);
    }
    return shape;
}

void oo_infer_broadcast(oo_site *site)
{
    oo_dims shape = oo_broadcast_shape(site);
    oo_yield(site, 0, &shape);
}
