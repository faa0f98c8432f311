/* Cutting tensors apart and joining them: Slice, Split and Concat. */
#include <stdlib.h>

#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "passes/simplify/canonicalize/canonicalize.h"

enum {
    MOST_JOINED = 256,   /* inputs of a Concat that each of its Slices looks through */
    MOST_GATHERED = 256, /* indices that a reordering adds to the model */
};

typedef struct {
    oo_node *node;
    int64_t axis, start, end;
    int order; /* among the readers of its input */
} cut;

static int64_t clamp_index(int64_t index, int64_t size)
{
    if (index < 0)
        return index < -size ? 0 : index + size;
    return index < size ? index : size;
}

static bool read_single(const oo_node *node, int index, int64_t *value)
{
    oo_ints list = {0};
    if (!oo_has_operand(node, index))
        return true;
    if (!oo_operand_ints(node, index, &list) || list.count != 1)
        return false;
    *value = list.items[0];
    return true;
}

/* A Slice of a run of one static axis. */
static bool read_cut(oo_node *node, cut *c)
{
    int64_t step = 1;
    *c = (cut){.node = node};
    if (node->op != OO_OP_Slice || !read_single(node, 1, &c->start) ||
        !read_single(node, 2, &c->end) || !read_single(node, 3, &c->axis) ||
        !read_single(node, 4, &step) || step != 1 ||
        !oo_normalize_axis(&c->axis, oo_rank(oo_input(node, 0))))
        return false;
    int64_t size = oo_static_dim(oo_input(node, 0), c->axis);
    c->start = size > 0 ? clamp_index(c->start, size) : 0;
    c->end = size > 0 ? clamp_index(c->end, size) : 0;
    return c->start < c->end;
}

static int compare_cuts(const void *left, const void *right)
{
    const cut *a = left;
    const cut *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return a->order - b->order;
}

typedef OO_VEC(cut) cuts;

/* Slices of the same tensor that cover the axis from end to end; or none. */
static cuts find_tiling(oo_arena *arena, const cut *first)
{
    const oo_value *x = oo_input(first->node, 0);
    cuts all = {0};
    for (const oo_use *use = x->uses; use; use = use->next) {
        cut c;
        if (use->node && use == use->node->inputs && use->node->graph == first->node->graph &&
            !oo_node_is_dead(use->node) && read_cut(use->node, &c) && c.axis == first->axis) {
            c.order = all.count;
            OO_PUSH(arena, &all, c);
        }
    }
    if (all.count > 1)
        qsort(all.items, all.count, sizeof *all.items, compare_cuts);
    cuts tiling = {0};
    int64_t covered = 0;
    for (int i = 0; i < all.count; i++) {
        if (all.items[i].start == covered) {
            OO_PUSH(arena, &tiling, all.items[i]);
            covered = all.items[i].end;
        }
    }
    return covered == oo_static_dim(x, first->axis) ? tiling : (cuts){0};
}

static void split_instead(oo_run *run, oo_builder *b, const cut *first)
{
    oo_arena *arena = b->scratch;
    cuts tiling = find_tiling(arena, first);
    if (tiling.count < 2)
        return;
    int64_t *sizes = OO_NEW_ARRAY(arena, int64_t, tiling.count);
    for (int i = 0; i < tiling.count; i++)
        sizes[i] = tiling.items[i].end - tiling.items[i].start;
    b->before = first->node;
    b->notes = tiling.items[0].node->notes;
    oo_builder_mark mark = oo_builder_now(b);
    oo_value *inputs[] = {oo_input(first->node, 0),
                          oo_build_ints(b, (oo_ints){sizes, tiling.count})};
    oo_node *split = oo_build_node(b, OO_OP_Split, OO_ATTRS(oo_attr_int("axis", first->axis)),
                                   inputs, OO_COUNT(inputs), tiling.count);
    if (b->failure) {
        oo_builder_discard(b, mark);
        return;
    }
    split->name = tiling.items[0].node->name;
    for (int i = 0; i < tiling.count; i++)
        oo_replace_node(tiling.items[i].node, &split->outputs[i], 1);
    oo_builder_commit(b);
    oo_count_rule(run, oo_sweep_names[OO_SLICES_TO_SPLIT]);
}

/* The Split stands where the first Slice of that axis does. Folding takes care of constants, and
 * the sharing of dimensions of shape tensors. */
static void merge_slices_of(oo_graph *graph, void *argument)
{
    oo_run *run = argument;
    oo_arena *arena = oo_arena_open(run->ctx);
    oo_map seen = {.arena = arena};
    oo_builder b = oo_builder_new(arena, graph, NULL);
    b.keep_opset = true;
    OO_FOR_EACH_NODE (node, graph) {
        cut first;
        const oo_value *x = oo_input(node, 0);
        if (!read_cut(node, &first) || x->contents || oo_constant(x))
            continue;
        const int64_t key[] = {x->id, first.axis};
        void **slot = oo_map_slot(&seen, key, sizeof key);
        if (!*slot)
            split_instead(run, &b, &first);
        *slot = node;
    }
    oo_arena_close(arena);
}

void oo_merge_sibling_slices(oo_run *run)
{
    if (!oo_is_skipped(run, oo_sweep_names[OO_SLICES_TO_SPLIT]))
        oo_visit_graphs(run->model->graph, merge_slices_of, run);
}

/* Of a Split or Concat; counted from the start where the rank is known. */
static int64_t axis_of(const oo_node *node)
{
    int64_t axis = oo_get_int(node, "axis", 0);
    oo_normalize_axis(&axis, oo_rank(oo_input(node, 0)));
    return axis;
}

static const oo_node *made_along(const oo_value *x, oo_op op, int64_t axis)
{
    const oo_node *node = oo_produced_by(x, op);
    return node && axis_of(node) == axis ? node : NULL;
}

/* A Concat whose only reader is another along the same axis. */
static bool is_nested(const oo_value *value)
{
    const oo_node *inner = oo_produced_by(value, OO_OP_Concat);
    const oo_node *outer = inner && oo_is_private(value) ? value->uses->node : NULL;
    return outer && outer->op == OO_OP_Concat && outer->graph == inner->graph &&
           axis_of(outer) == axis_of(inner);
}

/* The outermost one opens them all, so that a long chain costs linear time. */
static bool concat_parts(oo_rewrite *rewrite)
{
    oo_arena *arena = rewrite->b->scratch;
    const oo_node *node = rewrite->node;
    int64_t axis = axis_of(node);
    bool changes = false;
    for (int i = 0; i < node->input_count; i++)
        changes |= is_nested(oo_input(node, i)) || oo_static_dim(oo_input(node, i), axis) == 0;
    if (!changes || is_nested(node->outputs[0]))
        return false;
    oo_values parts = {0};
    oo_values pending = {0};
    OO_PUSH(arena, &pending, node->outputs[0]);
    while (pending.count) {
        oo_value *part = pending.items[--pending.count];
        if (part != node->outputs[0] && !is_nested(part)) {
            OO_PUSH(arena, &parts, part);
            continue;
        }
        for (int i = part->producer->input_count - 1; i >= 0; i--)
            OO_PUSH(arena, &pending, oo_input(part->producer, i));
    }
    rewrite->results[0] = oo_build_concat(rewrite->b, axis, parts.items, parts.count);
    return true;
}

/* The positions along the axis that the Concat takes from the Split's input; or none. */
static oo_ints reordering(oo_arena *arena, const oo_node *concat, const oo_node *split)
{
    int64_t axis = axis_of(concat);
    OO_VEC(int64_t) indices = {0};
    for (int i = 0; i < concat->input_count; i++) {
        const oo_value *piece = oo_input(concat, i);
        int64_t start = 0;
        int64_t size = 0;
        for (int j = 0; j <= piece->index; j++) {
            start += size;
            size = oo_static_dim(split->outputs[j], axis);
            if (size < 0 || size > MOST_GATHERED - start || !oo_is_private(piece))
                return (oo_ints){0};
        }
        for (int64_t at = start; at < start + size; at++)
            OO_PUSH(arena, &indices, at);
    }
    return (oo_ints){indices.items, indices.count};
}

static bool concat_of_split(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    int64_t axis = axis_of(node);
    const oo_node *split = made_along(oo_input(node, 0), OO_OP_Split, axis);
    oo_value *x = split ? oo_input(split, 0) : NULL;
    if (!x || split->output_count != node->input_count)
        return false;
    bool in_order = true;
    for (int i = 0; i < node->input_count; i++) {
        if (oo_input(node, i)->producer != split)
            return false;
        in_order &= oo_input(node, i)->index == i;
    }
    rewrite->results[0] = x;
    oo_dims shape = oo_type_shape(x->type);
    if (in_order || axis < 0 || axis >= shape.count || node->input_count > MOST_GATHERED)
        return in_order;
    oo_ints indices = reordering(b->scratch, node, split);
    const oo_dim *row = oo_dims_product(b->ctx, &shape, (int)axis + 1, shape.count);
    int64_t shortest = oo_target_tuning(b->ctx, OO_TUNING_reordering_shortest_gathered_row);
    if (!indices.count ||
        !oo_dim_at_most_unless_empty(b->ctx, oo_dim_constant(b->ctx, shortest), row))
        return false;
    rewrite->results[0] =
        OO_EMIT_WITH(b, Gather, OO_ATTRS(oo_attr_int("axis", axis)), x, oo_build_ints(b, indices));
    return true;
}

static bool split_of_concat(oo_rewrite *rewrite)
{
    const oo_node *node = rewrite->node;
    int64_t axis = axis_of(node);
    const oo_node *concat = made_along(oo_input(node, 0), OO_OP_Concat, axis);
    if (!concat || concat->input_count != node->output_count)
        return false;
    for (int i = 0; i < node->output_count; i++) {
        if (!oo_dim_equal(oo_dim_of(node->outputs[i], axis), oo_dim_of(oo_input(concat, i), axis)))
            return false;
        rewrite->results[i] =
            node->outputs[i]->uses || node->outputs[i]->pinned ? oo_input(concat, i) : NULL;
    }
    return true;
}

static bool slice_of_concat(oo_rewrite *rewrite)
{
    cut c;
    const oo_node *concat = oo_produced_by(oo_input(rewrite->node, 0), OO_OP_Concat);
    if (!concat || concat->input_count > MOST_JOINED || !read_cut(rewrite->node, &c) ||
        axis_of(concat) != c.axis)
        return false;
    for (int i = 0; i < concat->input_count; i++) {
        int64_t size = oo_static_dim(oo_input(concat, i), c.axis);
        if (size < 0 || c.start < 0)
            return false;
        if (c.end <= size) {
            rewrite->results[0] =
                oo_build_slice(rewrite->b, oo_input(concat, i), c.axis, c.start, c.end);
            return true;
        }
        c.start -= size;
        c.end -= size;
    }
    return false;
}

const oo_rule oo_rules_pieces[] = {
    {"concat_parts", "canonicalize", OO_OP_Concat, .rewrite = concat_parts},
    {"concat_of_split", "canonicalize", OO_OP_Concat, .rewrite = concat_of_split},
    {"split_of_concat", "canonicalize", OO_OP_Split, .rewrite = split_of_concat},
    {"slice_of_concat", "canonicalize", OO_OP_Slice, .rewrite = slice_of_concat},
    {0},
};
