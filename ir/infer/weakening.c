/* Weakening types, where control flow merges or leaves a scope. */
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"

int oo_item_count(const oo_type *sequence)
{
    int64_t length;
    return sequence && sequence->items && oo_dim_is_constant(sequence->length, &length)
               ? (int)length
               : 0;
}

static const oo_type *map_tensor(oo_ctx *ctx, const oo_type *type, oo_dim_map *map,
                                 const void *argument)
{
    oo_dims shape = oo_type_shape(type);
    bool changed = shape.count != type->rank;
    for (int i = 0; i < shape.count; i++) {
        shape.at[i] = map(ctx, shape.at[i], argument);
        changed |= shape.at[i] != type->dims[i];
    }
    return changed ? oo_tensor_type(ctx, type->dtype, shape.count, shape.at) : type;
}

const oo_type *oo_map_dims(oo_ctx *ctx, const oo_type *type, oo_dim_map *map, const void *argument)
{
    if (!type)
        return NULL;
    if (type->kind == OO_TYPE_TENSOR)
        return map_tensor(ctx, type, map, argument);
    oo_type mapped = *type;
    mapped.element = oo_map_dims(ctx, type->element, map, argument);
    mapped.length = map(ctx, type->length, argument);
    bool changed = mapped.element != type->element || mapped.length != type->length;
    const oo_type *items[OO_SMALL_TENSOR];
    int count = oo_item_count(&mapped);
    for (int i = 0; i < count; i++) {
        items[i] = oo_map_dims(ctx, type->items[i], map, argument);
        changed |= items[i] != type->items[i];
    }
    if (!changed)
        return type;
    mapped.items = NULL;
    if (count)
        mapped.items = (const oo_type *const *)oo_memdup(ctx->arena, (const void *)items,
                                                         (size_t)count * sizeof *items);
    return oo_memdup(ctx->arena, &mapped, sizeof mapped);
}

const oo_type *oo_shapeless_type(oo_ctx *ctx, const oo_type *type)
{
    if (!type)
        return NULL;
    if (type->kind == OO_TYPE_TENSOR)
        return type->rank < 0 ? type : oo_tensor_type(ctx, type->dtype, OO_UNRANKED, NULL);
    oo_type bare = *type;
    bare.element = oo_shapeless_type(ctx, type->element);
    bare.length = NULL;
    bare.items = NULL;
    return oo_memdup(ctx->arena, &bare, sizeof bare);
}

static const oo_type *common_tensor(oo_ctx *ctx, const oo_type *a, const oo_type *b)
{
    oo_dims shape = oo_type_shape(a->rank == b->rank ? a : NULL);
    for (int i = 0; i < shape.count; i++)
        if (shape.at[i] != b->dims[i])
            shape.at[i] = NULL;
    return oo_tensor_type(ctx, a->dtype ? a->dtype : b->dtype, shape.count, shape.at);
}

static const oo_type *common_container(oo_ctx *ctx, const oo_type *a, const oo_type *b)
{
    oo_type common = *a;
    if (oo_dim_is(a->length, 0) || oo_dim_is(b->length, 0))
        common.element = oo_dim_is(a->length, 0) ? b->element : a->element;
    else
        common.element = oo_common_type(ctx, a->element, b->element);
    common.length = a->length == b->length ? a->length : NULL;
    common.items = NULL;
    int count = oo_item_count(a);
    if (count && count == oo_item_count(b)) {
        const oo_type **items = OO_NEW_ARRAY(ctx->arena, const oo_type *, count);
        const oo_tensor **values = OO_NEW_ARRAY(ctx->arena, const oo_tensor *, count);
        for (int i = 0; i < count; i++) {
            items[i] = oo_common_type(ctx, a->items[i], b->items[i]);
            values[i] = a->item_values[i] == b->item_values[i] ? a->item_values[i] : NULL;
        }
        common.items = items;
        common.item_values = values;
    }
    return oo_memdup(ctx->arena, &common, sizeof common);
}

const oo_type *oo_common_type(oo_ctx *ctx, const oo_type *a, const oo_type *b)
{
    if (oo_type_identical(a, b))
        return a;
    if (!a || !b)
        return oo_shapeless_type(ctx, a ? a : b);
    if (a->kind == b->kind)
        return a->kind == OO_TYPE_TENSOR ? common_tensor(ctx, a, b) : common_container(ctx, a, b);
    if (a->kind != OO_TYPE_OPTIONAL && b->kind != OO_TYPE_OPTIONAL)
        return NULL;
    const oo_type *element = a->kind == OO_TYPE_OPTIONAL ? oo_common_type(ctx, a->element, b)
                                                         : oo_common_type(ctx, a, b->element);
    return oo_container_type(ctx, OO_TYPE_OPTIONAL, element);
}

static bool is_born_in(const oo_dim *dim, const oo_graph *graph)
{
    if (!oo_dim_is_nameless(dim))
        return false;
    const oo_dim_parts *parts = oo_dim_view(dim);
    if (parts->origin)
        return oo_graph_within(parts->origin->graph, graph);
    return is_born_in(parts->left, graph) || is_born_in(parts->right, graph);
}

static const oo_dim *dim_outside(oo_ctx *ctx, const oo_dim *dim, const void *graph)
{
    (void)ctx;
    return is_born_in(dim, graph) ? NULL : dim;
}

const oo_type *oo_type_outside(oo_ctx *ctx, const oo_type *type, const oo_graph *graph)
{
    return oo_map_dims(ctx, type, dim_outside, graph);
}

void oo_yield_graph_output(oo_site *site, int output, const oo_graph *graph, int index)
{
    const oo_value *value =
        index < graph->outputs.count ? graph->outputs.items[index]->use.value : NULL;
    if (!value || output >= site->node->output_count)
        return;
    oo_yield_type(site, output, oo_type_outside(site->ctx, value->type, graph));
    oo_yield_inner_elements(site, output, graph, value);
}

void oo_yield_inner_elements(oo_site *site, int output, const oo_graph *graph,
                             const oo_value *value)
{
    site->results[output].known = value->known;
    if (!value->contents)
        return;
    oo_dims contents = oo_dims_unknown(oo_static_count(value));
    for (int i = 0; i < contents.count; i++)
        contents.at[i] = dim_outside(site->ctx, value->contents[i], graph);
    oo_yield_contents(site, output, &contents);
}
