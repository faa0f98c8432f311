/* A chain of Reshape, Squeeze, Unsqueeze, Flatten and Transpose, in the fewest nodes.
 *
 * Only Transposes move elements. The flat index of an element is a number whose digits are blocks
 * of axes, and all that a chain does is to reorder those blocks: one Transpose between two
 * Reshapes, of which any may be needless. */
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "passes/simplify/canonicalize/canonicalize.h"

enum {
    LONGEST_CHAIN = 8,
    MOST_BLOCKS = 16
};

typedef struct {
    const oo_dim *size;
    int place; /* among the blocks, in the chain's input */
} block;

typedef struct {
    block at[MOST_BLOCKS];
    int count;
} layout;

typedef struct {
    oo_builder *b;
    bool nonzero;
    const oo_node *nodes[LONGEST_CHAIN]; /* the root first */
    int length;
    int dying; /* how many of them go with the root */
    oo_dims shape;
} chain;

/* NULL unless it leaves no remainder. */
static const oo_dim *exact_quotient(oo_ctx *ctx, const oo_dim *a, const oo_dim *divisor)
{
    if (oo_dim_equal(a, divisor))
        return oo_dim_constant(ctx, 1);
    return oo_dim_divides(ctx, divisor, a) ? oo_dim_floor_div(ctx, a, divisor) : NULL;
}

static void shift_places(layout *blocks, int after, int by)
{
    for (int i = 0; i < blocks->count; i++)
        blocks->at[i].place += blocks->at[i].place > after ? by : 0;
}

static bool split_block(layout *blocks, int index, const oo_dim *outer, const oo_dim *inner)
{
    if (!inner || blocks->count == MOST_BLOCKS)
        return false;
    int place = blocks->at[index].place;
    shift_places(blocks, place, 1);
    for (int i = blocks->count++; i > index + 1; i--)
        blocks->at[i] = blocks->at[i - 1];
    blocks->at[index].size = outer;
    blocks->at[index + 1] = (block){inner, place + 1};
    return true;
}

static bool join_next_block(oo_ctx *ctx, layout *blocks, int index)
{
    block *first = &blocks->at[index];
    if (index + 1 == blocks->count || first[1].place != first->place + 1)
        return false;
    first->size = oo_dim_mul(ctx, first->size, first[1].size);
    blocks->count--;
    for (int i = index + 1; i < blocks->count; i++)
        blocks->at[i] = blocks->at[i + 1];
    shift_places(blocks, first->place, -1);
    return true;
}

/* Cuts the blocks so that each axis is a run of them, from starts[axis] to starts[axis + 1]. */
static bool align_blocks(oo_ctx *ctx, layout *blocks, const oo_dims *shape, int *starts)
{
    int next = 0;
    for (int axis = 0; axis < shape->count; axis++) {
        starts[axis] = next;
        for (const oo_dim *rest = shape->at[axis]; !oo_dim_is(rest, 1);) {
            if (next == blocks->count)
                return false;
            const oo_dim *size = blocks->at[next].size;
            const oo_dim *left = exact_quotient(ctx, rest, size);
            if (left) {
                rest = left;
                next++;
            } else if (!split_block(blocks, next, rest, exact_quotient(ctx, size, rest)) &&
                       !join_next_block(ctx, blocks, next)) {
                return false;
            }
        }
    }
    starts[shape->count] = next;
    return next == blocks->count;
}

static bool start_blocks(layout *blocks, const oo_dims *shape)
{
    for (int i = 0; i < shape->count; i++) {
        if (oo_dim_is(shape->at[i], 0) || blocks->count == MOST_BLOCKS)
            return false;
        if (!oo_dim_is(shape->at[i], 1)) {
            blocks->at[blocks->count] = (block){shape->at[i], blocks->count};
            blocks->count++;
        }
    }
    return true;
}

static bool follow_transpose(oo_builder *b, layout *blocks, const oo_node *transpose)
{
    oo_dims shape = oo_type_shape(oo_input(transpose, 0)->type);
    oo_ints perm = {0};
    int starts[OO_COUNT(shape.at) + 1];
    if (shape.count < 0 || !oo_permutation_of(b->scratch, transpose, &perm) ||
        (!blocks->count && !start_blocks(blocks, &shape)) ||
        !align_blocks(b->ctx, blocks, &shape, starts))
        return false;
    layout moved = {0};
    for (int i = 0; i < perm.count; i++)
        for (int j = starts[perm.items[i]]; j < starts[perm.items[i] + 1]; j++)
            moved.at[moved.count++] = blocks->at[j];
    *blocks = moved;
    return true;
}

static bool follow_chain(const chain *c, layout *blocks)
{
    for (int i = c->length - 1; i >= 0; i--)
        if (c->nodes[i]->op == OO_OP_Transpose && !follow_transpose(c->b, blocks, c->nodes[i]))
            return false;
    for (int i = 0; i < blocks->count;)
        i += !join_next_block(c->b->ctx, blocks, i);
    return true;
}

/* The same reordering, backwards. */
static layout inverse_of(const layout *blocks)
{
    layout inverse = {.count = blocks->count};
    for (int i = 0; i < blocks->count; i++)
        inverse.at[blocks->at[i].place] = (block){blocks->at[i].size, i};
    return inverse;
}

/* Given the shape before the blocks move, its long axes in their order afterwards. False if some
 * axis does not lie within one block. */
static bool moved_axes(oo_builder *b, const layout *blocks, const oo_dims *shape, oo_ints *moved)
{
    layout before = inverse_of(blocks);
    oo_ints axes = oo_long_axes(b->scratch, shape);
    int starts[MOST_BLOCKS + 1] = {0};
    int next = 0;
    for (int i = 0; i < before.count; i++) {
        const oo_dim *size = oo_dim_constant(b->ctx, 1);
        while (!oo_dim_equal(size, before.at[i].size)) {
            if (next == axes.count)
                return false;
            size = oo_dim_mul(b->ctx, size, shape->at[axes.items[next++]]);
        }
        starts[i + 1] = next;
    }
    OO_VEC(int64_t) order = {0};
    for (int i = 0; i < blocks->count; i++)
        for (int j = starts[blocks->at[i].place]; j < starts[blocks->at[i].place + 1]; j++)
            OO_PUSH(b->scratch, &order, axes.items[j]);
    *moved = (oo_ints){order.items, order.count};
    return next == axes.count;
}

/* Puts the long axes `from` at the places `to`, and the others between them in their order. */
static oo_ints permutation(oo_arena *arena, int rank, oo_ints from, oo_ints to)
{
    int64_t *perm = OO_NEW_ARRAY(arena, int64_t, rank);
    for (int i = 0; i < to.count; i++)
        perm[to.items[i]] = from.items[i];
    for (int i = 0, unit = 0; i < rank; i++) {
        if (oo_ints_contain(to, i))
            continue;
        while (oo_ints_contain(from, unit))
            unit++;
        perm[i] = unit++;
    }
    return (oo_ints){perm, rank};
}

/* The root's own target serves for any input, unless a zero in it copies a size. */
static bool target_is_absolute(const chain *c)
{
    const oo_node *root = c->nodes[0];
    if (root->op != OO_OP_Reshape || oo_get_int(root, "allowzero", 0))
        return root->op == OO_OP_Reshape;
    const oo_value *target = oo_input(root, 1);
    const oo_dim *zero = oo_dim_constant(c->b->ctx, 0);
    bool absolute = target->contents != NULL;
    for (int64_t i = 0; absolute && i < oo_static_count(target); i++) {
        const oo_dim *entry = target->contents[i];
        absolute = c->nonzero ? entry && entry != zero : oo_dim_differs(c->b->ctx, entry, zero);
    }
    return absolute;
}

static oo_value *build_last_view(const chain *c, oo_value *x)
{
    oo_value *view = oo_build_view(c->b, x, &c->shape, c->nonzero);
    if (view || !target_is_absolute(c))
        return view;
    oo_attr zeros = oo_attr_int("allowzero", oo_get_int(c->nodes[0], "allowzero", 0));
    return OO_EMIT_WITH(c->b, Reshape, OO_ATTRS(zeros), x, oo_input(c->nodes[0], 1));
}

static bool pays(const chain *c, int nodes)
{
    return nodes < c->length && nodes <= c->dying;
}

/* Views x as `shape`, transposes that, and views the result in the chain's shape. */
static oo_value *build_detour(const chain *c, oo_value *x, const oo_dims *shape, oo_ints perm)
{
    oo_dims moved = {0};
    for (int i = 0; i < perm.count; i++)
        oo_dims_push(&moved, shape->at[perm.items[i]]);
    bool arrives = oo_has_shape(c->nodes[0]->outputs[0], &moved);
    if (!pays(c, 1 + !oo_has_shape(x, shape) + !arrives))
        return NULL;
    oo_builder_mark mark = oo_builder_now(c->b);
    x = oo_build_view(c->b, x, shape, c->nonzero);
    x = x ? OO_EMIT_WITH(c->b, Transpose, OO_ATTRS(oo_attr_ints("perm", perm)), x) : NULL;
    x = x && !arrives ? build_last_view(c, x) : x;
    if (!x)
        oo_builder_discard(c->b, mark);
    return x;
}

static oo_value *transpose_first(const chain *c, oo_value *x, const layout *blocks)
{
    oo_arena *arena = c->b->scratch;
    oo_dims shape = oo_type_shape(x->type);
    oo_ints moved = {0};
    if (!moved_axes(c->b, blocks, &shape, &moved))
        return NULL;
    oo_ints places = oo_long_axes(arena, &c->shape);
    if (shape.count != c->shape.count || places.count != moved.count)
        places = oo_long_axes(arena, &shape);
    return build_detour(c, x, &shape, permutation(arena, shape.count, moved, places));
}

static oo_value *transpose_last(const chain *c, oo_value *x, const layout *blocks)
{
    layout inverse = inverse_of(blocks);
    oo_ints moved = {0};
    if (!moved_axes(c->b, &inverse, &c->shape, &moved))
        return NULL;
    oo_ints places = oo_long_axes(c->b->scratch, &c->shape);
    oo_dims shape = c->shape;
    for (int i = 0; i < moved.count; i++)
        shape.at[places.items[i]] = c->shape.at[moved.items[i]];
    return build_detour(c, x, &shape, permutation(c->b->scratch, shape.count, places, moved));
}

static oo_value *transpose_between(const chain *c, oo_value *x, const layout *blocks)
{
    int64_t perm[MOST_BLOCKS];
    oo_dims shape = oo_dims_unknown(blocks->count);
    for (int i = 0; i < blocks->count; i++) {
        perm[i] = blocks->at[i].place;
        shape.at[perm[i]] = blocks->at[i].size;
    }
    return build_detour(c, x, &shape, (oo_ints){perm, blocks->count});
}

/* A Transpose copies, so a new one must take the place of an old one. */
static bool frees_a_transpose(const chain *c)
{
    for (int i = 0; i < c->length && i < c->dying; i++)
        if (c->nodes[i]->op == OO_OP_Transpose)
            return true;
    return false;
}

static oo_value *shorten(const chain *c)
{
    oo_value *x = oo_input(c->nodes[c->length - 1], 0);
    layout blocks = {0};
    if ((c->length == 1 && !oo_has_shape(x, &c->shape)) || !follow_chain(c, &blocks))
        return NULL;
    if (blocks.count <= 1)
        return build_last_view(c, x);
    if (!frees_a_transpose(c))
        return NULL;
    oo_value *result = transpose_first(c, x, &blocks);
    result = result ? result : transpose_last(c, x, &blocks);
    return result ? result : transpose_between(c, x, &blocks);
}

/* Nodes of an enclosing graph stay out, or their work would move into a loop. */
static bool is_link(const oo_node *node, const oo_node *root)
{
    return node && node->graph == root->graph &&
           (oo_has_trait(node, OO_ONLY_RESHAPES) || node->op == OO_OP_Transpose);
}

static bool merge_chain(oo_rewrite *rewrite, bool nonzero)
{
    const oo_node *root = rewrite->node;
    chain c = {.b = rewrite->b, .nonzero = nonzero, .shape = oo_type_shape(root->outputs[0]->type)};
    for (const oo_node *node = root; c.length < LONGEST_CHAIN && is_link(node, root);
         node = oo_input(node, 0)->producer) {
        c.dying += c.dying == c.length && (node == root || oo_is_private(node->outputs[0]));
        c.nodes[c.length++] = node;
    }
    for (; c.length > 0 && !rewrite->results[0]; c.length--)
        rewrite->results[0] = shorten(&c);
    return rewrite->results[0] != NULL;
}

static bool layout_chain(oo_rewrite *rewrite)
{
    return merge_chain(rewrite, false);
}

static bool layout_chain_nonzero(oo_rewrite *rewrite)
{
    return oo_static_count(rewrite->node->outputs[0]) < 0 && merge_chain(rewrite, true);
}

#define CHAIN_RULES(op)                                                                            \
    {"layout_chain", "canonicalize", OO_OP_##op, .rewrite = layout_chain},                         \
    {                                                                                              \
        "layout_chain_nonzero", "canonicalize", OO_OP_##op, OO_RULE_NONZERO,                       \
            .rewrite = layout_chain_nonzero                                                        \
    }

const oo_rule oo_rules_chains[] = {
    CHAIN_RULES(Flatten),   CHAIN_RULES(Reshape),   CHAIN_RULES(Squeeze),
    CHAIN_RULES(Transpose), CHAIN_RULES(Unsqueeze), {0},
};
