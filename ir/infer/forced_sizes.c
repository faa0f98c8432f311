/* What the nodes force of the inputs' sizes. Inference runs forwards, but a node that fails unless
 * two sizes agree, or unless one is not zero, proves that for the whole model. */
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"
#include "ir/infer/sizes.h"
#include "ir/target/target.h"

#include <string.h>

enum {
    MAX_ROUNDS = 8
};

typedef struct {
    oo_model *model;
    oo_ctx *ctx;
    bool learned;
} learner;

static void settle(learner *l, const oo_dim *atom, const oo_dim *simpler)
{
    oo_settle_size(l->model, atom, simpler);
    l->learned = true;
}

static void force_nonzero(learner *l, const oo_dim *size)
{
    size = oo_settled_size(l->model, size);
    if (!size || oo_dim_at_least(l->ctx, size, 1))
        return;
    const oo_dim_parts *parts = oo_dim_view(size);
    if (parts->kind == OO_DIM_SYMBOL ||
        (parts->kind == OO_DIM_FLOOR_DIV && oo_dim_nonzero(l->ctx, size) != size))
        settle(l, size, oo_dim_nonzero(l->ctx, size));
    /* A quotient by a size comes from a -1, which some runtimes work out beside a zero. */
    if (parts->kind == OO_DIM_FLOOR_DIV && !oo_dim_is_constant(parts->right, NULL))
        return;
    if (!parts->left || parts->kind == OO_DIM_ADD || !oo_dim_at_least(l->ctx, parts->left, 0) ||
        !oo_dim_at_least(l->ctx, parts->right, 0))
        return;
    force_nonzero(l, parts->left);
    force_nonzero(l, parts->right);
}

static bool is_kind(const oo_dim *size, oo_dim_kind kind)
{
    return oo_dim_view(size)->kind == kind;
}

/* Only sizes that are written alike are merged, so that each value keeps the name it is given. */
static void force_equal(learner *l, const oo_dim *a, const oo_dim *b)
{
    a = oo_settled_size(l->model, a);
    b = oo_settled_size(l->model, b);
    const char *a_text = a == b ? NULL : oo_dim_text(l->ctx, a);
    const char *b_text = a_text ? oo_dim_text(l->ctx, b) : NULL;
    if (!b_text || strcmp(a_text, b_text) != 0)
        return;
    const oo_dim *simpler = oo_dim_is_simpler(a, b) ? a : b, *other = simpler == a ? b : a;
    if (is_kind(other, OO_DIM_SYMBOL) || is_kind(other, OO_DIM_BROADCAST))
        settle(l, other, simpler);
}

static void learn_from_attention(learner *l, const oo_node *node)
{
    if (!oo_target_has(l->ctx, OO_QUIRK_attention_refuses_empty_input) || node->schema->since > 24)
        return;
    force_nonzero(l, oo_dim_of(oo_input(node, 0), 0));
    force_nonzero(l, oo_dim_of(oo_input(node, 0), -2));
    force_nonzero(l, oo_dim_of(oo_input(node, 1), -2));
}

static void learn_from_concat(learner *l, const oo_node *node)
{
    const oo_value *whole = node->outputs[0];
    int64_t joined = oo_get_int(node, "axis", 1);
    if (!oo_normalize_axis(&joined, oo_rank(whole)))
        return;
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *part = oo_input(node, i);
        /* Some runtimes let a part without elements have any shape, so that proves nothing. */
        bool filled = oo_rank(part) == oo_rank(whole);
        for (int axis = 0; filled && axis < oo_rank(whole); axis++)
            filled = oo_dim_at_least(l->ctx, oo_dim_of(part, axis), 1) &&
                     oo_dim_at_least(l->ctx, oo_dim_of(oo_input(node, 0), axis), 1);
        for (int axis = 0; filled && axis < oo_rank(whole); axis++)
            if (axis != joined)
                force_equal(l, oo_dim_of(oo_input(node, 0), axis), oo_dim_of(part, axis));
    }
}

static void learn_from_gather(learner *l, const oo_node *node)
{
    if (oo_static_count(oo_input(node, 1)) > 0)
        force_nonzero(l, oo_dim_of(oo_input(node, 0), oo_get_int(node, "axis", 0)));
}

static void learn_from_matmul(learner *l, const oo_node *node)
{
    const oo_value *right = oo_input(node, 1);
    force_equal(l, oo_dim_of(oo_input(node, 0), -1),
                oo_dim_of(right, oo_rank(right) == 1 ? 0 : -2));
}

/* The only size of `shape` that `other` lacks, constants aside; NULL if there are more, or if one
 * that they share may be zero. `rest` is the product of the constants. */
static const oo_dim *lone_size(oo_ctx *ctx, const oo_dims *shape, oo_dims other,
                               const oo_dim **rest)
{
    const oo_dim *lone = NULL;
    *rest = oo_dim_constant(ctx, 1);
    for (int i = 0; i < shape->count; i++) {
        const oo_dim *size = shape->at[i];
        int twin = 0;
        while (twin < other.count && other.at[twin] != size)
            twin++;
        if (oo_dim_is_constant(size, NULL))
            *rest = oo_dim_mul(ctx, *rest, size);
        else if (twin < other.count && oo_dim_at_least(ctx, size, 1))
            other.at[twin] = NULL;
        else if (lone)
            return NULL;
        else
            lone = size;
    }
    return lone;
}

static void learn_from_reshape(learner *l, const oo_node *node)
{
    const oo_value *target = oo_input(node, 1);
    oo_dims from = oo_type_shape(oo_input(node, 0)->type);
    oo_dims to = oo_type_shape(node->outputs[0]->type);
    /* A -1 cannot be worked out beside an empty axis. With allowzero, some runtimes try to. */
    bool copies = !oo_get_int(node, "allowzero", 0);
    for (int open = 0; copies && target->contents && open < to.count; open++)
        if (oo_static_count(target) == to.count && oo_dim_is(target->contents[open], -1))
            for (int i = 0; i < to.count; i++)
                force_nonzero(l, i == open ? NULL : to.at[i]);
    /* A 0 past the input's last axis has nothing to copy. */
    for (int i = from.count; copies && from.count >= 0 && i < to.count; i++)
        if (target->contents && oo_static_count(target) == to.count &&
            target->contents[i] == to.at[i])
            force_nonzero(l, to.at[i]);

    /* The elements stay as many. Two symbols are not merged on that ground: the Reshape would then
     * look needless and go, and with it the only check that they agree. */
    const oo_dim *from_rest, *to_rest;
    const oo_dim *before = lone_size(l->ctx, &from, to, &from_rest);
    const oo_dim *after = lone_size(l->ctx, &to, from, &to_rest);
    if (before && after && from_rest == to_rest && oo_dim_at_least(l->ctx, to_rest, 1) &&
        is_kind(before, OO_DIM_BROADCAST))
        force_equal(l, before, after);
}

static void learn_from_node(learner *l, const oo_node *node)
{
    if (node->op == OO_OP_Attention)
        learn_from_attention(l, node);
    else if (node->op == OO_OP_Concat)
        learn_from_concat(l, node);
    else if (node->op == OO_OP_Gather)
        learn_from_gather(l, node);
    else if (node->op == OO_OP_MatMul)
        learn_from_matmul(l, node);
    else if (node->op == OO_OP_Reshape)
        learn_from_reshape(l, node);
}

static bool is_needed(const oo_value *value, const bool *needed)
{
    for (const oo_use *use = value ? value->uses : NULL; use; use = use->next) {
        const oo_node *user = use->node ? use->node : ((const oo_output *)use)->graph->owner;
        while (user && user->graph->owner)
            user = user->graph->owner;
        if (!user || needed[user->id])
            return true;
    }
    return false;
}

/* Only the main graph's nodes that an output needs are sure to run. */
static void learn_from_nodes(learner *l, oo_arena *scratch)
{
    bool *needed = OO_NEW_ARRAY(scratch, bool, l->model->node_count);
    OO_FOR_EACH_NODE_REVERSED (node, l->model->graph)
        for (int i = 0; i < node->output_count; i++)
            needed[node->id] |= is_needed(node->outputs[i], needed);
    OO_FOR_EACH_NODE (node, l->model->graph)
        if (needed[node->id] && node->outputs[0])
            learn_from_node(l, node);
}

/* The signature asks for a seed in the shape of its output. */
static void learn_from_seeds(learner *l, oo_arena *scratch)
{
    const oo_graph *graph = l->model->graph;
    oo_map outputs = {.arena = scratch};
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_value *value = graph->outputs.items[i]->use.value;
        if (value && value->name)
            *oo_map_name_slot(&outputs, value->name) = value;
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *seed = graph->inputs.items[i];
        if (seed->input->role != OO_ROLE_SEED || !seed->input->target)
            continue;
        const oo_value *output = oo_map_get_name(&outputs, seed->input->target);
        for (int axis = 0; oo_rank(output) == oo_rank(seed) && axis < oo_rank(seed); axis++) {
            const oo_dim *own = oo_dim_of(seed, axis), *size = oo_dim_of(output, axis);
            if (oo_dim_view(own)->origin == seed && own != size && !oo_dim_is_nameless(size))
                settle(l, own, size);
        }
    }
}

void oo_infer_forced_sizes(oo_model *model)
{
    oo_infer_model(model);
    learner l = {model, model->ctx, true};
    for (int round = 0; l.learned && round < MAX_ROUNDS; round++) {
        oo_arena *scratch = oo_arena_open(model->ctx);
        l.learned = false;
        learn_from_nodes(&l, scratch);
        if (!l.learned)
            learn_from_seeds(&l, scratch);
        oo_arena_close(scratch);
        if (l.learned)
            oo_invalidate_inference(model);
        oo_infer_model(model);
    }
}

void oo_infer_sizes_anew(oo_model *model)
{
    oo_forget_forced_sizes(model);
    oo_infer_forced_sizes(model);
}
