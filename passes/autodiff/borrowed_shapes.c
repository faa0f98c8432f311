#include "passes/autodiff/borrowed_shapes.h"

#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "passes/autodiff/gradient_flow.h"

/* An output of the model does not count, since a trainer may leave it out. */
static bool is_kept(const oo_value *value)
{
    OO_FOR_EACH_USE (use, value) {
        const oo_node *reader = use->node;
        if (reader && oo_is_backward_node(reader) &&
            !oo_ignores_elements(reader, (int)(use - reader->inputs)))
            return true;
    }
    return false;
}

/* The first such value is the last that the backward pass lets go of. */
static void offer(oo_map *lenders, oo_value *value)
{
    bool is_small = oo_rank(value) == 1 && oo_dtype_is_integer(oo_dtype_of(value));
    if (!oo_dtype_of(value) || !(is_small || is_kept(value)))
        return;
    for (int i = 0; i < oo_rank(value); i++) {
        const oo_dim *size = oo_dim_of(value, i);
        if (size && !oo_map_get_pointer(lenders, size))
            *oo_map_pointer_slot(lenders, size) = value;
    }
}

/* Some of x's sizes from `*axis` on, which it advances; or NULL. */
static oo_value *build_piece(oo_map *lenders, oo_builder *b, const oo_value *x, int *axis, int end)
{
    const oo_dim *size = oo_dim_of(x, *axis);
    if (oo_static_dim(x, *axis) >= 0)
        return oo_build_ints(b, OO_INTS(oo_static_dim(x, (*axis)++)));
    oo_value *lender = size ? oo_map_get_pointer(lenders, size) : NULL;
    if (!lender)
        return NULL;
    int first = 0, count = 0;
    while (oo_dim_of(lender, first) != size)
        first++;
    for (; *axis < end && first + count < oo_rank(lender); ++*axis, count++)
        if (!oo_dim_of(x, *axis) || oo_dim_of(x, *axis) != oo_dim_of(lender, first + count))
            break;
    return oo_build_dims(b, lender, oo_ints_range(b->scratch, first, first + count));
}

static void borrow(oo_map *lenders, oo_builder *b, oo_node *shape)
{
    const oo_value *x = oo_input(shape, 0);
    int64_t axis = oo_get_int(shape, "start", 0), count = oo_static_count(shape->outputs[0]);
    if (!x->producer || oo_is_backward_node(x->producer) || count < 1 ||
        !oo_dtype_is_float(oo_dtype_of(x)) || is_kept(x) || !oo_normalize_axis(&axis, oo_rank(x)))
        return;
    b->before = shape;
    b->notes = shape->notes;
    oo_builder_mark mark = oo_builder_now(b);
    oo_values pieces = {0};
    for (int at = (int)axis, end = (int)(axis + count); at < end;) {
        oo_value *piece = build_piece(lenders, b, x, &at, end);
        if (!piece) {
            oo_builder_discard(b, mark);
            return;
        }
        OO_PUSH(b->scratch, &pieces, piece);
    }
    oo_value *sizes = oo_build_concat(b, 0, pieces.items, pieces.count);
    oo_replace_node(shape, &sizes, 1);
    oo_builder_commit(b);
}

void oo_borrow_shapes(oo_graph *graph)
{
    oo_ctx *ctx = oo_graph_ctx(graph);
    if (!oo_target_has(ctx, OO_QUIRK_shape_runs_late))
        return;
    oo_arena *arena = oo_arena_open(ctx);
    oo_map lenders = {.arena = arena};
    oo_builder b = oo_builder_new(arena, graph, NULL);
    b.share_nodes = true;
    for (oo_node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        if (!oo_is_backward_node(node))
            for (int i = 0; i < node->output_count; i++)
                offer(&lenders, node->outputs[i]);
        else if (node->op == OO_OP_Shape)
            borrow(&lenders, &b, node);
    }
    oo_arena_close(arena);
}
