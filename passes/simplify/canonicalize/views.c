/* Changing a tensor's shape without computing one at run time. */
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/simplify/canonicalize/canonicalize.h"

bool oo_is_private(const oo_value *value)
{
    return value->use_count == 1 && !value->output_uses && !value->pinned;
}

bool oo_has_shape(const oo_value *x, const oo_dims *shape)
{
    bool same = shape->count >= 0 && oo_rank(x) == shape->count;
    for (int i = 0; same && i < shape->count; i++)
        same = oo_dim_equal(oo_dim_of(x, i), shape->at[i]);
    return same;
}

oo_ints oo_long_axes(oo_arena *arena, const oo_dims *shape)
{
    OO_VEC(int64_t) axes = {0};
    for (int i = 0; i < shape->count; i++)
        if (!oo_dim_is(shape->at[i], 1))
            OO_PUSH(arena, &axes, i);
    return (oo_ints){axes.items, axes.count};
}

bool oo_permutation_of(oo_arena *arena, const oo_node *transpose, oo_ints *perm)
{
    int rank = oo_rank(oo_input(transpose, 0));
    oo_ints given = oo_get_ints(transpose, "perm");
    if (rank < 0 || rank > OO_SMALL_TENSOR || (given.count && given.count != rank))
        return false;
    int64_t *axes = OO_NEW_ARRAY(arena, int64_t, rank);
    for (int i = 0; i < rank; i++) {
        axes[i] = given.count ? given.items[i] : rank - 1 - i;
        if (axes[i] < 0 || axes[i] >= rank || oo_ints_contain((oo_ints){axes, i}, axes[i]))
            return false;
    }
    *perm = (oo_ints){axes, rank};
    return true;
}

/* The axes of size 1 that `longer` has more than `shorter`; none if they differ otherwise. */
static oo_ints extra_unit_axes(oo_arena *arena, const oo_dims *longer, const oo_dims *shorter)
{
    if (shorter->count < 0 || longer->count <= shorter->count)
        return (oo_ints){0};
    int64_t *axes = OO_NEW_ARRAY(arena, int64_t, longer->count);
    int count = 0;
    for (int i = 0; i < longer->count; i++) {
        if (i - count < shorter->count && oo_dim_equal(longer->at[i], shorter->at[i - count]))
            continue;
        if (!oo_dim_is(longer->at[i], 1))
            return (oo_ints){0};
        axes[count++] = i;
    }
    return (oo_ints){axes, longer->count - count == shorter->count ? count : 0};
}

/* 0 copies a size and -1 takes the rest, which cannot be worked out beside an empty axis. */
static oo_value *build_target(oo_builder *b, const oo_value *x, const oo_dims *shape, bool nonzero)
{
    int64_t target[OO_COUNT(shape->at)];
    int open = 0;
    bool may_be_empty = false;
    for (int i = 0; i < shape->count; i++) {
        if (oo_dim_is_constant(shape->at[i], &target[i]) && target[i] > 0)
            continue;
        bool copies = oo_dim_equal(shape->at[i], oo_dim_of(x, i));
        target[i] = copies ? 0 : -1;
        open += !copies;
        if (copies && !oo_dim_at_least(b->ctx, shape->at[i], 1))
            may_be_empty |= !nonzero || oo_dim_is(shape->at[i], 0);
    }
    if (shape->count < 0 || open > 1 || (open && may_be_empty))
        return NULL;
    return oo_build_ints(b, (oo_ints){target, shape->count});
}

static oo_value *build_flatten(oo_builder *b, oo_value *x, const oo_dims *shape)
{
    oo_dims from = oo_type_shape(x->type);
    for (int axis = 0; shape->count == 2 && axis <= from.count; axis++)
        if (oo_dim_equal(oo_dims_product(b->ctx, &from, 0, axis), shape->at[0]) &&
            oo_dim_equal(oo_dims_product(b->ctx, &from, axis, from.count), shape->at[1]))
            return OO_EMIT_WITH(b, Flatten, OO_ATTRS(oo_attr_int("axis", axis)), x);
    return NULL;
}

oo_value *oo_build_view(oo_builder *b, oo_value *x, const oo_dims *shape, bool nonzero)
{
    if (oo_has_shape(x, shape))
        return x;
    oo_dims from = oo_type_shape(x->type);
    oo_ints added = extra_unit_axes(b->scratch, shape, &from);
    if (added.count)
        return oo_build_unsqueeze(b, x, added);
    oo_ints dropped = extra_unit_axes(b->scratch, &from, shape);
    if (dropped.count)
        return oo_build_squeeze(b, x, dropped);
    oo_value *target = build_target(b, x, shape, nonzero);
    return target ? OO_EMIT(b, Reshape, x, target) : build_flatten(b, x, shape);
}

static bool fix_reshape(oo_rewrite *rewrite, bool nonzero)
{
    const oo_node *node = rewrite->node;
    if (oo_constant(oo_input(node, 1)))
        return false;
    oo_dims shape = oo_type_shape(node->outputs[0]->type);
    rewrite->results[0] = oo_build_view(rewrite->b, oo_input(node, 0), &shape, nonzero);
    return rewrite->results[0] != NULL;
}

static bool constant_reshape(oo_rewrite *rewrite)
{
    return fix_reshape(rewrite, false);
}

static bool constant_reshape_nonzero(oo_rewrite *rewrite)
{
    return fix_reshape(rewrite, true);
}

const oo_rule oo_rules_views[] = {
    {"constant_reshape", "canonicalize", OO_OP_Reshape, .rewrite = constant_reshape},
    {"constant_reshape_nonzero", "canonicalize", OO_OP_Reshape, OO_RULE_NONZERO,
     .rewrite = constant_reshape_nonzero},
    {0},
};
