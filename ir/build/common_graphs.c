#include "ir/build/common_graphs.h"

#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/sizes.h"

oo_value *oo_build_shape(oo_builder *b, oo_value *x)
{
    oo_ints dims = {0};
    return oo_static_shape(x, &dims) ? oo_build_ints(b, dims) : OO_EMIT(b, Shape, x);
}

/* Non-negative where the rank allows, which old opsets need and sharing likes. */
static oo_ints counted_from_start(oo_builder *b, oo_ints axes, int rank)
{
    int64_t *counted = oo_memdup(b->scratch, axes.items, axes.count * sizeof *axes.items);
    for (int i = 0; i < axes.count; i++)
        oo_normalize_axis(&counted[i], rank);
    return (oo_ints){counted, axes.count};
}

static bool is_run(oo_ints axes)
{
    for (int i = 0; i < axes.count; i++)
        if (axes.items[i] < 0 || axes.items[i] - i != axes.items[0])
            return false;
    return true;
}

oo_value *oo_build_dims(oo_builder *b, oo_value *x, oo_ints axes)
{
    if (!axes.count)
        return oo_build_ints(b, axes);
    axes = counted_from_start(b, axes, oo_rank(x));
    if (is_run(axes) && axes.count == oo_rank(x))
        return oo_build_shape(b, x);
    if (is_run(axes) && axes.items[0] < oo_rank(x) && oo_builder_opset(b) >= 15)
        return OO_EMIT_WITH(b, Shape,
                            OO_ATTRS(oo_attr_int("start", axes.items[0]),
                                     oo_attr_int("end", axes.items[0] + axes.count)),
                            x);
    return OO_EMIT(b, Gather, oo_build_shape(b, x), oo_build_ints(b, axes));
}

oo_value *oo_build_dim(oo_builder *b, oo_value *x, int64_t axis)
{
    oo_normalize_axis(&axis, oo_rank(x));
    return OO_EMIT(b, Gather, oo_build_shape(b, x), oo_build_int(b, axis));
}

oo_value *oo_build_count(oo_builder *b, oo_value *x, oo_ints axes)
{
    double product = 1;
    bool is_static = true;
    for (int i = 0; i < axes.count; i++) {
        is_static &= oo_static_dim(x, axes.items[i]) >= 0;
        product *= (double)oo_static_dim(x, axes.items[i]);
    }
    if (is_static)
        return oo_build_scalar_like(b, product, x);
    oo_value *count = NULL;
    if (axes.count == oo_rank(x))
        count = OO_EMIT(b, Size, x);
    else if (axes.count == 1)
        count = oo_build_dim(b, x, axes.items[0]);
    else
        count = OO_EMIT_WITH(b, ReduceProd, OO_ATTRS(oo_attr_int("keepdims", 0)),
                             oo_build_dims(b, x, axes));
    return oo_build_cast_like(b, count, x);
}

/* What x was widened from, if that is a float of this type; or NULL. */
static oo_value *before_widening(const oo_value *x, oo_dtype dtype)
{
    const oo_node *cast = oo_produced_by(x, OO_OP_Cast);
    bool is_wider = (oo_dtype_of(x) == OO_DOUBLE || oo_dtype_of(x) == OO_FLOAT) &&
                    oo_dtype_is_differentiable(dtype) &&
                    oo_dtype_bits(oo_dtype_of(x)) > oo_dtype_bits(dtype);
    return cast && is_wider && oo_dtype_of(oo_input(cast, 0)) == dtype ? oo_input(cast, 0) : NULL;
}

oo_value *oo_build_cast(oo_builder *b, oo_value *x, oo_dtype dtype)
{
    /* Such a round trip changes no bit. */
    oo_value *narrow = before_widening(x, dtype);
    if (narrow)
        return narrow;
    return oo_dtype_of(x) == dtype ? x
                                   : OO_EMIT_WITH(b, Cast, OO_ATTRS(oo_attr_int("to", dtype)), x);
}

oo_value *oo_build_cast_like(oo_builder *b, oo_value *x, oo_value *like)
{
    return oo_dtype_of(like) ? oo_build_cast(b, x, oo_dtype_of(like))
                             : OO_EMIT(b, CastLike, x, like);
}

oo_value *oo_build_filled(oo_builder *b, double value, oo_value *like, oo_value *shape)
{
    oo_dtype dtype = oo_dtype_of(like);
    if (oo_static_count(shape) == 0)
        return oo_build_scalar_like(b, value, like);
    if (!dtype || oo_builder_opset(b) < 9 || (dtype == OO_BFLOAT16 && oo_builder_opset(b) < 20))
        return OO_EMIT(b, Expand, oo_build_scalar_like(b, value, like), shape);
    oo_attr fill =
        oo_attr_tensor("value", oo_tensor_filled(b->ctx->arena, dtype, OO_INTS(1), value));
    /* As a node: written out, even a small one is larger and harder to read. */
    return oo_build_node(b, OO_OP_ConstantOfShape, OO_ATTRS(fill), &shape, 1, 1)->outputs[0];
}

oo_value *oo_build_filled_like(oo_builder *b, double value, oo_value *like)
{
    oo_value *filled = oo_build_filled(b, value, like, oo_build_shape(b, like));
    oo_assume_shape(filled, like);
    return filled;
}

/* -1 cannot be worked out beside a copied size that is zero, so the two are never mixed. */
static oo_value *constant_target(oo_builder *b, const oo_value *x, const oo_dim *const *dims,
                                 int rank)
{
    int64_t *target = OO_NEW_ARRAY(b->scratch, int64_t, rank);
    int dynamic = 0;
    int copied = 0;
    for (int i = 0; i < rank; i++) {
        if (oo_dim_is_constant(dims[i], &target[i]) && target[i] > 0)
            continue;
        bool copies = oo_dim_equal(dims[i], oo_dim_of(x, i));
        if (oo_dim_is(dims[i], 0) && !copies)
            return NULL;
        target[i] = copies ? 0 : -1;
        dynamic++;
        copied += copies;
    }
    return dynamic == copied || dynamic == 1 ? oo_build_ints(b, (oo_ints){target, rank}) : NULL;
}

/* Without allowzero, a size that turns out to be 0 would stand for another one of x's. */
static bool may_copy_a_size(oo_ctx *ctx, const oo_value *x, const oo_dim *const *dims, int rank)
{
    if (oo_is_never_empty(x))
        return false;
    for (int i = 0; dims && i < rank; i++)
        if (!oo_dim_is(dims[i], -1) && !oo_dim_at_least(ctx, dims[i], 1) &&
            !oo_dim_divides(ctx, dims[i], oo_dim_of(x, i)))
            return true;
    return !dims;
}

/* The elements of x, with a size of 0 to copy wherever `shape` has one. */
static oo_value *with_zeros_of(oo_builder *b, oo_value *x, oo_value *shape)
{
    oo_value *units = oo_build_cast(b, oo_build_cast(b, shape, OO_BOOL), OO_INT64);
    return OO_EMIT(b, Expand, OO_EMIT(b, Reshape, x, oo_build_ints(b, OO_INTS(-1))), units);
}

static oo_value *reshape_literally(oo_builder *b, oo_value *x, const oo_dim *const *dims, int rank,
                                   oo_value *shape)
{
    bool has_allowzero = oo_builder_opset(b) >= 14;
    for (int i = 0; dims && i < rank; i++)
        has_allowzero |= oo_dim_is(dims[i], 0); /* which raises the opset */
    if (!has_allowzero && oo_builder_opset(b) >= 8 && may_copy_a_size(b->ctx, x, dims, rank))
        x = with_zeros_of(b, x, shape);
    return OO_EMIT_WITH(b, Reshape, OO_ATTRS(oo_attr_int("allowzero", has_allowzero)), x, shape);
}

/* Either of `dims` and `shape` may be missing; then `like` has the shape. */
static oo_value *reshape_to(oo_builder *b, oo_value *x, const oo_dim *const *dims, int rank,
                            oo_value *shape, oo_value *like)
{
    oo_value *source = x;
    if (!x->name && (oo_produced_by(x, OO_OP_Reshape) || oo_produced_by(x, OO_OP_Unsqueeze) ||
                     oo_produced_by(x, OO_OP_Squeeze)))
        source = oo_input(x->producer, 0);
    oo_value *target = dims || rank == 0 ? constant_target(b, source, dims, rank) : NULL;
    oo_value *result =
        target ? OO_EMIT(b, Reshape, source, target)
               : reshape_literally(b, source, dims, rank, shape ? shape : oo_build_shape(b, like));
    if (like)
        oo_assume_shape(result, like);
    if (oo_same_shape(result, source))
        return source;
    return oo_same_shape(result, x) ? x : result;
}

oo_value *oo_build_reshape(oo_builder *b, oo_value *x, oo_value *shape)
{
    int64_t rank = oo_static_count(shape);
    return reshape_to(b, x, shape->contents, rank <= OO_SMALL_TENSOR ? (int)rank : OO_UNRANKED,
                      shape, NULL);
}

oo_value *oo_build_reshape_like(oo_builder *b, oo_value *x, oo_value *like)
{
    if (oo_same_shape(x, like))
        return x;
    return reshape_to(b, x, oo_rank(like) > 0 ? like->type->dims : NULL, oo_rank(like), NULL, like);
}

/* A constant will do if each dynamic size is x's own already: 1 keeps it. */
static oo_value *constant_expansion(oo_builder *b, const oo_value *x, const oo_value *like)
{
    int rank = oo_rank(like);
    if (rank < 0)
        return NULL;
    int64_t *target = OO_NEW_ARRAY(b->scratch, int64_t, rank);
    for (int i = 0; i < rank; i++) {
        target[i] = oo_static_dim(like, i);
        if (target[i] < 0 && !oo_dim_equal(oo_dim_of(like, i), oo_dim_of(x, i - rank)))
            return NULL;
        if (target[i] < 0)
            target[i] = 1;
    }
    return oo_build_ints(b, (oo_ints){target, rank});
}

oo_value *oo_build_expand_like(oo_builder *b, oo_value *x, oo_value *like)
{
    if (oo_same_shape(x, like))
        return x;
    oo_value *inputs[] = {x, constant_expansion(b, x, like)};
    if (!inputs[1])
        inputs[1] = oo_build_shape(b, like);
    return oo_build_node(b, OO_OP_Expand, OO_NO_ATTRS, inputs, 2, 1)->outputs[0];
}

oo_value *oo_build_unsqueeze(oo_builder *b, oo_value *x, oo_ints axes)
{
    if (!axes.count)
        return x;
    axes = counted_from_start(b, axes, oo_rank(x) < 0 ? OO_UNRANKED : oo_rank(x) + axes.count);
    return OO_EMIT(b, Unsqueeze, x, oo_build_ints(b, axes));
}

oo_value *oo_build_squeeze(oo_builder *b, oo_value *x, oo_ints axes)
{
    return axes.count
               ? OO_EMIT(b, Squeeze, x, oo_build_ints(b, counted_from_start(b, axes, oo_rank(x))))
               : x;
}

oo_value *oo_build_sum(oo_builder *b, oo_value *x, oo_ints axes, bool keepdims)
{
    axes = counted_from_start(b, axes, oo_rank(x));
    bool adds = false;
    for (int i = 0; i < axes.count; i++)
        adds |= oo_static_dim(x, axes.items[i]) != 1;
    if (!adds)
        return keepdims ? x : oo_build_squeeze(b, x, axes);
    oo_value *which = axes.count == oo_rank(x) ? NULL : oo_build_ints(b, axes);
    return OO_EMIT_WITH(b, ReduceSum, OO_ATTRS(oo_attr_int("keepdims", keepdims)), x, which);
}

oo_value *oo_build_transpose(oo_builder *b, oo_value *x, oo_ints perm)
{
    int rank = perm.count;
    int64_t *merged = OO_NEW_ARRAY(b->scratch, int64_t, rank);
    const oo_node *inner = oo_produced_by(x, OO_OP_Transpose);
    oo_ints first = inner ? oo_get_ints(inner, "perm") : (oo_ints){0};
    bool merges = inner && (first.count == rank || (!first.count && oo_rank(x) == rank));
    for (int i = 0; i < rank; i++) {
        merged[i] = perm.items[i];
        if (!oo_normalize_axis(&merged[i], rank))
            b->failure = "a permutation has an axis out of range";
        else if (merges)
            merged[i] = first.count ? first.items[merged[i]] : rank - 1 - merged[i];
    }
    if (merges)
        x = oo_input(inner, 0);
    perm = (oo_ints){merged, rank};
    return is_run(perm) ? x : OO_EMIT_WITH(b, Transpose, OO_ATTRS(oo_attr_ints("perm", perm)), x);
}

oo_value *oo_build_slice(oo_builder *b, oo_value *x, int64_t axis, int64_t start, int64_t end)
{
    int64_t size = oo_static_dim(x, axis);
    if (start == 0 && (end == INT64_MAX || (size >= 0 && end >= size)))
        return x;
    oo_normalize_axis(&axis, oo_rank(x));
    return OO_EMIT(b, Slice, x, oo_build_ints(b, OO_INTS(start)), oo_build_ints(b, OO_INTS(end)),
                   oo_build_ints(b, OO_INTS(axis)));
}

oo_value *oo_build_reversed(oo_builder *b, oo_value *x, int64_t axis)
{
    oo_value *back = oo_build_ints(b, OO_INTS(-1));
    return OO_EMIT(b, Slice, x, back, oo_build_ints(b, OO_INTS(INT64_MIN)),
                   oo_build_ints(b, OO_INTS(axis)), back);
}

oo_value *oo_build_gather(oo_builder *b, oo_value *x, int64_t axis, oo_value *indices)
{
    return OO_EMIT_WITH(b, Gather, OO_ATTRS(oo_attr_int("axis", axis)), x, indices);
}

oo_value *oo_build_wrapped(oo_builder *b, oo_value *indices, oo_value *size)
{
    oo_value *is_empty = OO_EMIT(b, Equal, size, oo_build_int(b, 0));
    return OO_EMIT(b, Mod, indices, OO_EMIT(b, Add, size, oo_build_cast(b, is_empty, OO_INT64)));
}

oo_value *oo_build_concat(oo_builder *b, int64_t axis, oo_value *const *parts, int count)
{
    oo_values kept = {0};
    for (int i = 0; i < count; i++)
        if (oo_static_dim(parts[i], axis) != 0 || (i == count - 1 && !kept.count))
            OO_PUSH(b->scratch, &kept, parts[i]);
    return kept.count == 1 ? kept.items[0]
                           : oo_build_value(b, OO_OP_Concat, OO_ATTRS(oo_attr_int("axis", axis)),
                                            kept.items, kept.count);
}
