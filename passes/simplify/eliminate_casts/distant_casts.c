/* Cancels Casts that have other nodes between them.
 *
 * The nodes form a tree that only the last Cast reads. Each of its leaves is a Cast that the last
 * one undoes, or a constant that the final type holds. On the way from a leaf to the root elements
 * are only moved, but for at most one operation whose second rounding cannot show. */
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "ir/target/target.h"
#include "passes/simplify/eliminate_casts/eliminate_casts.h"
#include "passes/simplify/eliminate_casts/lossless_types.h"

#include <math.h>

enum {
    MAX_DEPTH = 16 /* or each Cast of a long chain would search all of it */
};

typedef struct {
    oo_node *node;
    int depth;
    bool rounded; /* here or nearer the root */
} branch;

typedef struct {
    oo_node *node;
    int index;
    oo_value *source;          /* of a Cast */
    const oo_tensor *constant; /* or this, in the final type */
} leaf;

typedef struct {
    const oo_cast_remover *remover;
    oo_arena *arena;
    const oo_node *cast;
    oo_dtype via, to;
    OO_VEC(branch) branches; /* each before those that it reads */
    OO_VEC(leaf) leaves;
    int cast_count;
    bool rounds;
} tree;

static bool is_number(oo_dtype dtype)
{
    return oo_dtype_holds(dtype, dtype);
}

const oo_tensor *oo_convert_exactly(oo_arena *arena, const oo_tensor *tensor, oo_dtype to)
{
    if (!tensor || tensor->count > OO_SMALL_TENSOR || !is_number(tensor->dtype) || !is_number(to) ||
        !oo_tensor_available(oo_arena_ctx(arena), tensor))
        return NULL;
    tensor = oo_tensor_load(arena, tensor);
    void *payload;
    const oo_tensor *result = oo_tensor_new(arena, to, oo_tensor_dims(tensor), &payload);
    bool floats = oo_dtype_is_float(tensor->dtype) && oo_dtype_is_float(to);
    for (int64_t i = 0; i < tensor->count; i++) {
        double value = oo_tensor_double(tensor, i);
        if (!floats && !(fabs(value) < 0x1p53))
            return NULL;
        oo_store_double(to, payload, i, value);
        if (oo_tensor_double(result, i) != value)
            return NULL;
    }
    return result;
}

/* Those inputs have the result's type, and the others say where the elements go. */
static bool gives_elements(const oo_node *node, int index)
{
    return oo_schema_input(node->schema, index)->group == oo_schema_output(node->schema, 0)->group;
}

/* Whether the node that makes the value may compute in the final type. */
static bool can_retype(const tree *found, const oo_value *value, bool rounded)
{
    const oo_node *node = value->producer;
    if (!node || node->graph != found->cast->graph || value->use_count > 1 || value->pinned)
        return false;
    bool harmless = oo_has_trait(node, OO_ROUNDS_ONCE)
                        ? !rounded && oo_rounds_twice_harmlessly(found->via, found->to)
                        : oo_has_trait(node, OO_COPIES) && node->schema->max_outputs == 1;
    return harmless && (oo_schema_output(node->schema, 0)->tensors & (1U << found->to)) &&
           oo_target_supports(oo_node_ctx(node), node->op, found->to, oo_graph_opset(node->graph));
}

static bool add_branch(tree *found, const oo_value *value, branch reader)
{
    if (reader.depth == MAX_DEPTH || !can_retype(found, value, reader.rounded))
        return false;
    bool rounds = oo_has_trait(value->producer, OO_ROUNDS_ONCE);
    OO_PUSH(found->arena, &found->branches,
            (branch){value->producer, reader.depth + 1, reader.rounded || rounds});
    found->rounds |= rounds;
    return true;
}

static bool add_leaf(tree *found, oo_node *node, int index)
{
    const oo_value *value = oo_input(node, index);
    const oo_node *first = oo_produced_by(value, OO_OP_Cast);
    leaf item = {.node = node, .index = index};
    if (first && oo_cast_undoes(found->remover, found->cast, oo_input(first, 0), found->via)) {
        item.source = oo_input(first, 0);
        found->cast_count++;
    } else {
        item.constant = oo_convert_exactly(found->arena, oo_stored_constant(value), found->to);
    }
    if (item.source || item.constant)
        OO_PUSH(found->arena, &found->leaves, item);
    return item.source || item.constant;
}

static bool grow_tree(tree *found)
{
    add_branch(found, oo_input(found->cast, 0), (branch){0});
    for (int i = 0; i < found->branches.count; i++) {
        branch at = found->branches.items[i];
        for (int k = 0; k < at.node->input_count; k++) {
            if (!gives_elements(at.node, k))
                continue;
            const oo_value *input = oo_input(at.node, k);
            if (!input || (!add_leaf(found, at.node, k) && !add_branch(found, input, at)))
                return false;
        }
    }
    return found->cast_count > 0;
}

static void retype(oo_cast_remover *remover, const tree *found)
{
    for (int i = 0; i < found->leaves.count; i++) {
        leaf item = found->leaves.items[i];
        oo_value *old = oo_input(item.node, item.index);
        if (!item.source) {
            const oo_tensor *kept =
                oo_convert_exactly(remover->run->ctx->arena, item.constant, found->to);
            item.source = oo_store_constant(&remover->pool, item.node->graph, kept,
                                            oo_is_plain_constant(kept));
        }
        oo_set_input(item.node, item.index, item.source);
        oo_prune_value(old);
        if (item.constant && !item.source->name)
            oo_inherit_weight_name(item.source, old);
    }
    for (int i = found->branches.count - 1; i >= 0; i--) {
        oo_node *node = found->branches.items[i].node;
        node->outputs[0]->info = NULL;
        oo_infer_node(node);
    }
}

const char *oo_cancel_across_nodes(oo_cast_remover *remover, oo_node *cast)
{
    oo_value *root = oo_input(cast, 0);
    tree found = {.remover = remover,
                  .cast = cast,
                  .via = oo_dtype_of(root),
                  .to = oo_dtype_of(cast->outputs[0])};
    if (!is_number(found.to) || !can_retype(&found, root, false))
        return NULL;
    found.arena = oo_arena_open(remover->run->ctx);
    bool cancels = grow_tree(&found);
    oo_cast_rule rule = found.rounds ? OO_CAST_AROUND_ARITHMETIC : OO_CAST_AROUND_MOVEMENT;
    cancels = cancels && !remover->skipped[rule];
    if (cancels) {
        retype(remover, &found);
        oo_replace_node(cast, &root, 1);
    }
    oo_arena_close(found.arena);
    return cancels ? oo_cast_rule_names[rule] : NULL;
}
