/* Cancels Casts that have other nodes between them.
 *
 * The nodes form a tree that only the last Cast reads. Each of its leaves is a Cast that the last
 * one undoes, or a constant that the final type holds. On the way from a leaf to the root elements
 * are only moved, but for at most one operation whose second rounding cannot show. */
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/simplify/eliminate_casts/eliminate_casts.h"
#include "passes/simplify/eliminate_casts/lossless_types.h"

#include <math.h>

#define TYPE(dtype) (1U << (dtype))

/* A node is given only a type that onnxruntime has a kernel for. */
enum {
    COMPUTED = TYPE(OO_FLOAT16) | TYPE(OO_FLOAT),
    SELECTED = COMPUTED | TYPE(OO_DOUBLE) | TYPE(OO_INT32) | TYPE(OO_INT64) | TYPE(OO_UINT8),
    REPEATED = SELECTED | TYPE(OO_BOOL) | TYPE(OO_INT8) | TYPE(OO_INT16) | TYPE(OO_UINT16) |
               TYPE(OO_UINT32) | TYPE(OO_UINT64),
    MOVED = REPEATED | TYPE(OO_BFLOAT16),
};

enum {
    EVERY_INPUT = INT32_MAX,
    MAX_DEPTH = 16, /* or each Cast of a long chain would search all of it */
};

typedef struct {
    oo_op op;
    int first, end; /* the inputs that its elements come from */
    unsigned dtypes;
    bool rounds;
} passage;

static const passage passages[] = {
    {OO_OP_Add, 0, 2, COMPUTED, true},          {OO_OP_Concat, 0, EVERY_INPUT, MOVED, false},
    {OO_OP_Div, 0, 2, COMPUTED, true},          {OO_OP_Expand, 0, 1, REPEATED, false},
    {OO_OP_Flatten, 0, 1, MOVED, false},        {OO_OP_Gather, 0, 1, MOVED, false},
    {OO_OP_GatherElements, 0, 1, MOVED, false}, {OO_OP_GatherND, 0, 1, MOVED, false},
    {OO_OP_Identity, 0, 1, MOVED, false},       {OO_OP_Mul, 0, 2, COMPUTED, true},
    {OO_OP_Reshape, 0, 1, MOVED, false},        {OO_OP_Slice, 0, 1, MOVED, false},
    {OO_OP_Sqrt, 0, 1, COMPUTED, true},         {OO_OP_Squeeze, 0, 1, MOVED, false},
    {OO_OP_Sub, 0, 2, COMPUTED, true},          {OO_OP_Tile, 0, 1, REPEATED, false},
    {OO_OP_Transpose, 0, 1, MOVED, false},      {OO_OP_Unsqueeze, 0, 1, MOVED, false},
    {OO_OP_Where, 1, 3, SELECTED, false},
};

typedef struct {
    oo_node *node;
    const passage *kind;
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

static const passage *passage_to(const tree *found, const oo_value *value, bool rounded)
{
    const oo_node *node = value->producer;
    if (!node || node->graph != found->cast->graph || value->use_count > 1 || value->pinned)
        return NULL;
    for (const passage *kind = passages; kind < passages + OO_COUNT(passages); kind++) {
        if (kind->op != node->op)
            continue;
        if (kind->rounds && (rounded || !oo_rounds_twice_harmlessly(found->via, found->to)))
            return NULL;
        unsigned allowed = kind->dtypes & oo_schema_output(node->schema, 0)->tensors;
        return allowed & TYPE(found->to) ? kind : NULL;
    }
    return NULL;
}

static bool add_branch(tree *found, const oo_value *value, branch reader)
{
    const passage *kind = passage_to(found, value, reader.rounded);
    if (!kind || reader.depth == MAX_DEPTH)
        return false;
    OO_PUSH(found->arena, &found->branches,
            (branch){value->producer, kind, reader.depth + 1, reader.rounded || kind->rounds});
    found->rounds |= kind->rounds;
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
        for (int k = at.kind->first; k < at.kind->end && k < at.node->input_count; k++) {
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
    if (!is_number(found.to) || !passage_to(&found, root, false))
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
