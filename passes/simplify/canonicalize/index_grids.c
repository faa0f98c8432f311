/* Index tensors that are linear in their own position, as Range and broadcasting make them.
 * Exporters build masks by gathering over such grids, which moves nothing. */
#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/embedding_calls.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "passes/simplify/canonicalize/canonicalize.h"

enum {
    DEEPEST = 8,
    LARGEST_RANK = 8,
    LARGEST_SCANNED = 1 << 16,
};

/* The element at (i, j, ...) is offset + i*steps[0] + j*steps[1] + ...; a unit axis has step 0. */
typedef struct {
    const oo_dim *offset, *steps[LARGEST_RANK];
    int rank;
} grid;

static grid uniform_grid(oo_ctx *ctx, int rank, const oo_dim *offset)
{
    grid g = {.offset = offset, .rank = rank};
    for (int i = 0; i < rank; i++)
        g.steps[i] = oo_dim_constant(ctx, 0);
    return g;
}

static bool is_uniform(const grid *g)
{
    for (int i = 0; i < g->rank; i++)
        if (!oo_dim_is(g->steps[i], 0))
            return false;
    return true;
}

static bool is_never_negative(oo_ctx *ctx, const grid *g)
{
    for (int i = 0; i < g->rank; i++)
        if (!oo_dim_at_least(ctx, g->steps[i], 0))
            return false;
    return oo_dim_at_least(ctx, g->offset, 0);
}

/* sum += factor * term, for grids of one rank. */
static void accumulate(oo_ctx *ctx, grid *sum, const grid *term, const oo_dim *factor)
{
    sum->offset = oo_dim_add(ctx, sum->offset, oo_dim_mul(ctx, term->offset, factor));
    for (int i = 0; i < sum->rank; i++)
        sum->steps[i] = oo_dim_add(ctx, sum->steps[i], oo_dim_mul(ctx, term->steps[i], factor));
}

/* Over the first `rank` axes of a tensor in memory, at position `first` within the others. */
static bool fit_elements(oo_ctx *ctx, const oo_tensor *tensor, int rank, int64_t first, grid *g)
{
    uint64_t offset = (uint64_t)oo_tensor_int(tensor, first);
    uint64_t steps[LARGEST_RANK] = {0};
    int64_t strides[LARGEST_RANK];
    int64_t stride = tensor->count;
    *g = uniform_grid(ctx, tensor->rank, oo_dim_constant(ctx, (int64_t)offset));
    for (int i = 0; i < rank; i++) {
        strides[i] = stride /= tensor->dims[i];
        if (tensor->dims[i] > 1)
            steps[i] = (uint64_t)oo_tensor_int(tensor, first + stride) - offset;
        g->steps[i] = oo_dim_constant(ctx, (int64_t)steps[i]);
    }
    for (int64_t at = 0; at < tensor->count; at += stride) {
        uint64_t expected = offset;
        for (int i = 0; i < rank; i++)
            expected += steps[i] * (uint64_t)(at / strides[i] % tensor->dims[i]);
        if ((uint64_t)oo_tensor_int(tensor, first + at) != expected)
            return false;
    }
    return true;
}

static bool fit_constant(oo_ctx *ctx, const oo_tensor *tensor, int rank, int64_t first, grid *g)
{
    if (tensor->count < 1 || tensor->count > LARGEST_SCANNED || !oo_tensor_available(ctx, tensor))
        return false;
    oo_arena *scratch = oo_arena_open(ctx);
    bool fits = fit_elements(ctx, oo_tensor_load(scratch, tensor), rank, first, g);
    oo_arena_close(scratch);
    return fits;
}

static bool read_grid(oo_builder *b, const oo_value *x, int depth, grid *g);

/* The grid of an operand, on the axes of the result that it is broadcast to. */
static bool read_operand(oo_builder *b, const oo_node *node, int index, int depth, grid *g)
{
    const oo_value *operand = oo_input(node, index);
    const oo_value *result = node->outputs[0];
    grid own;
    if (oo_rank(operand) > oo_rank(result) || !read_grid(b, operand, depth + 1, &own))
        return false;
    *g = uniform_grid(b->ctx, oo_rank(result), own.offset);
    for (int i = -own.rank; i < 0; i++) {
        const oo_dim *step = g->steps[g->rank + i] = own.steps[own.rank + i];
        if (!oo_dim_is(step, 0) && !oo_dim_equal(oo_dim_of(operand, i), oo_dim_of(result, i)))
            return false;
    }
    return true;
}

static bool read_arithmetic(oo_builder *b, const oo_node *node, int depth, grid *g)
{
    grid left;
    grid right;
    if (!read_operand(b, node, 0, depth, &left) || !read_operand(b, node, 1, depth, &right))
        return false;
    if (node->op != OO_OP_Mul) {
        *g = left;
        accumulate(b->ctx, g, &right, oo_dim_constant(b->ctx, node->op == OO_OP_Add ? 1 : -1));
        return true;
    }
    const grid *factor = is_uniform(&left) ? &left : &right;
    *g = uniform_grid(b->ctx, left.rank, oo_dim_constant(b->ctx, 0));
    accumulate(b->ctx, g, factor == &left ? &right : &left, factor->offset);
    return is_uniform(factor);
}

static bool read_view(oo_builder *b, const oo_node *node, int depth, grid *g)
{
    grid own;
    if (!read_grid(b, oo_input(node, 0), depth + 1, &own))
        return false;
    oo_dims before = oo_type_shape(oo_input(node, 0)->type);
    oo_dims after = oo_type_shape(node->outputs[0]->type);
    oo_ints from = oo_long_axes(b->scratch, &before);
    oo_ints to = oo_long_axes(b->scratch, &after);
    *g = uniform_grid(b->ctx, after.count, own.offset);
    bool same = from.count == to.count;
    for (int i = 0; same && i < to.count; i++) {
        same = oo_dim_equal(before.at[from.items[i]], after.at[to.items[i]]);
        g->steps[to.items[i]] = own.steps[from.items[i]];
    }
    return same;
}

static const oo_dim *only_element(const oo_value *x)
{
    return x->contents && oo_static_count(x) == 1 ? x->contents[0] : NULL;
}

static bool read_grid(oo_builder *b, const oo_value *x, int depth, grid *g)
{
    int rank = oo_rank(x);
    if (oo_dtype_of(x) != OO_INT64 || rank < 0 || rank > LARGEST_RANK || depth > DEEPEST)
        return false;
    *g = uniform_grid(b->ctx, rank, only_element(x));
    if (g->offset)
        return true;
    if (oo_constant(x))
        return fit_constant(b->ctx, oo_constant(x), rank, 0, g);
    const oo_node *node = x->producer;
    if (!node)
        return false;
    switch (node->op) {
    case OO_OP_Range:
        g->offset = only_element(oo_input(node, 0));
        g->steps[0] = only_element(oo_input(node, 2));
        return rank == 1;
    case OO_OP_Expand:
        return read_operand(b, node, 0, depth, g);
    case OO_OP_Add:
    case OO_OP_Sub:
    case OO_OP_Mul:
        return read_arithmetic(b, node, depth, g);
    default:
        return oo_has_trait(node, OO_ONLY_RESHAPES) && read_view(b, node, depth, g);
    }
}

/* Over the first `rank` axes of `indices`, the grid counts 0, 1, ... up to `total`. */
static bool counts_up_to(oo_ctx *ctx, const grid *g, const oo_value *indices, int rank,
                         const oo_dim *total)
{
    const oo_dim *stride = oo_dim_constant(ctx, 1);
    for (int i = rank - 1; i >= 0; i--) {
        if (oo_static_dim(indices, i) != 1 && !oo_dim_equal(g->steps[i], stride))
            return false;
        stride = oo_dim_mul(ctx, stride, oo_dim_of(indices, i));
    }
    return oo_dim_is(g->offset, 0) && oo_dim_equal(stride, total);
}

/* One coordinate of the index tuples along the last axis. */
static bool read_coordinate(oo_builder *b, const oo_value *indices, int coordinate, grid *g)
{
    int last = oo_rank(indices) - 1;
    if (oo_constant(indices))
        return fit_constant(b->ctx, oo_constant(indices), last, coordinate, g);
    if (oo_static_dim(indices, last) == 1)
        return read_grid(b, indices, 0, g);
    const oo_node *concat = oo_produced_by(indices, OO_OP_Concat);
    int64_t axis = concat ? oo_get_int(concat, "axis", 0) : 0;
    bool stacks = concat && (axis == -1 || axis == last) &&
                  concat->input_count == oo_static_dim(indices, last);
    const oo_value *part = stacks ? oo_input(concat, coordinate) : NULL;
    return oo_rank(part) == last + 1 && oo_static_dim(part, last) == 1 && read_grid(b, part, 0, g);
}

/* The index tuples name each place of the data once, in order. */
static bool visits_in_order(oo_builder *b, const oo_value *data, const oo_value *indices)
{
    int rank = oo_rank(indices);
    int64_t depth = oo_static_dim(indices, -1);
    if (rank < 1 || rank > LARGEST_RANK || depth < 1 || depth > oo_rank(data) ||
        oo_dtype_of(indices) != OO_INT64)
        return false;
    grid flat = uniform_grid(b->ctx, rank, oo_dim_constant(b->ctx, 0));
    const oo_dim *stride = oo_dim_constant(b->ctx, 1);
    for (int i = (int)depth - 1; i >= 0; i--) {
        grid coordinate;
        if (!read_coordinate(b, indices, i, &coordinate) || !is_never_negative(b->ctx, &coordinate))
            return false;
        accumulate(b->ctx, &flat, &coordinate, stride);
        stride = oo_dim_mul(b->ctx, stride, oo_dim_of(data, i));
    }
    return counts_up_to(b->ctx, &flat, indices, rank - 1, stride);
}

/* The result is the data in another shape; what the data is a view of may get there more easily. */
static bool replace_by_view(oo_rewrite *rewrite)
{
    oo_dims shape = oo_type_shape(rewrite->node->outputs[0]->type);
    oo_value *data = oo_input(rewrite->node, 0);
    oo_value *view = oo_build_view(rewrite->b, data, &shape, false);
    if (!view && oo_has_trait(data->producer, OO_ONLY_RESHAPES))
        view = oo_build_view(rewrite->b, oo_input(data->producer, 0), &shape, false);
    rewrite->results[0] = view;
    return view != NULL;
}

static bool gather_grid(oo_rewrite *rewrite)
{
    const oo_node *node = rewrite->node;
    const oo_value *indices = oo_input(node, 1);
    const oo_dim *size = oo_dim_of(oo_input(node, 0), oo_get_int(node, "axis", 0));
    grid g;
    return !oo_has_embedding_settings(node) && read_grid(rewrite->b, indices, 0, &g) &&
           counts_up_to(rewrite->b->ctx, &g, indices, g.rank, size) && replace_by_view(rewrite);
}

static bool gather_nd_grid(oo_rewrite *rewrite)
{
    const oo_node *node = rewrite->node;
    return oo_get_int(node, "batch_dims", 0) == 0 &&
           visits_in_order(rewrite->b, oo_input(node, 0), oo_input(node, 1)) &&
           replace_by_view(rewrite);
}

static bool scatter_grid(oo_rewrite *rewrite)
{
    const oo_node *node = rewrite->node;
    if (!oo_same_text(oo_get_string(node, "reduction", "none"), "none") ||
        !visits_in_order(rewrite->b, oo_input(node, 0), oo_input(node, 1)))
        return false;
    oo_dims shape = oo_type_shape(node->outputs[0]->type);
    rewrite->results[0] = oo_build_view(rewrite->b, oo_input(node, 2), &shape, false);
    return rewrite->results[0] != NULL;
}

/* index >= 0 and index < 0 */
static bool grid_sign(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_value *indices = oo_input(node, 0);
    grid g;
    if (!oo_dim_is(only_element(oo_input(node, 1)), 0) || oo_static_count(indices) >= 0 ||
        !oo_same_shape(indices, node->outputs[0]) || !read_grid(b, indices, 0, &g) ||
        !is_never_negative(b->ctx, &g))
        return false;
    rewrite->results[0] =
        OO_EMIT(b, Expand, oo_build_scalar(b, OO_BOOL, node->op == OO_OP_GreaterOrEqual),
                oo_build_shape(b, indices));
    return true;
}

const oo_rule oo_rules_grids[] = {
    {"gather_grid", "canonicalize", OO_OP_Gather, .rewrite = gather_grid},
    {"gather_grid", "canonicalize", OO_OP_GatherND, .rewrite = gather_nd_grid},
    {"scatter_grid", "canonicalize", OO_OP_ScatterND, .rewrite = scatter_grid},
    {"grid_sign", "canonicalize", OO_OP_GreaterOrEqual, .rewrite = grid_sign},
    {"grid_sign", "canonicalize", OO_OP_Less, .rewrite = grid_sign},
    {0},
};
