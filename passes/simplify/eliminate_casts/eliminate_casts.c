/* Removes Casts that provably change nothing. */
#include "passes/simplify/eliminate_casts/eliminate_casts.h"
#include "ir/eval/evaluate.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/simplify/eliminate_casts/lossless_types.h"

const char *const oo_cast_rule_names[OO_CAST_RULE_COUNT + 1] = {
    [OO_CAST_LIKE] = "cast_like",
    [OO_CAST_SAME_TYPE] = "cast_same_type",
    [OO_CAST_ROUND_TRIP] = "cast_round_trip",
    [OO_CAST_CHAIN] = "cast_chain",
    [OO_CAST_CONSTANT] = "cast_constant",
    [OO_CAST_CONSTANT_OF_SHAPE] = "cast_constant_of_shape",
    [OO_CAST_AROUND_MOVEMENT] = "cast_around_movement",
    [OO_CAST_AROUND_ARITHMETIC] = "cast_around_arithmetic",
};

static oo_dtype target_of(const oo_node *cast)
{
    return oo_dtype_of(cast->outputs[0]);
}

/* Of the float8 types only this one has infinities for saturation to change. */
static bool clips_own_values(const oo_node *cast)
{
    return target_of(cast) == OO_FLOAT8E5M2 && oo_get_int(cast, "saturate", 1);
}

bool oo_cast_undoes(const oo_cast_remover *remover, const oo_node *cast, const oo_value *source,
                    oo_dtype via)
{
    oo_dtype dtype = oo_dtype_of(source);
    if (dtype != target_of(cast))
        return false;
    if (remover->lossy && oo_dtype_is_float(dtype) && oo_dtype_is_float(via))
        return true;
    return oo_cast_can_skip(dtype, via, dtype) && !clips_own_values(cast);
}

static const char *cast_like_to_cast(oo_node *like)
{
    oo_node *cast = oo_node_new(like->graph, like->domain, "Cast", 1, 1);
    cast->name = like->name;
    cast->notes = like->notes;
    oo_set_input(cast, 0, oo_input(like, 0));
    for (int i = 0; i < like->attr_count; i++)
        oo_set_attr(cast, like->attrs[i]);
    oo_set_attr(cast, oo_attr_int("to", target_of(like)));
    oo_value *result = oo_ensure_output(cast, 0);
    oo_node_insert(like->graph, cast, like->next);
    oo_node_resolve(cast);
    oo_replace_node(like, &result, 1);
    return oo_cast_rule_names[OO_CAST_LIKE];
}

static const char *drop_cast(oo_node *cast, oo_value *source, oo_cast_rule rule)
{
    if (oo_is_copied_by_cast(source) && !oo_replaces_freely(cast->outputs[0], source))
        return NULL;
    oo_replace_node(cast, &source, 1);
    return oo_cast_rule_names[rule];
}

/* What would take more room is left to `fold` and its budget. */
static const char *cast_constant(oo_cast_remover *remover, oo_node *cast)
{
    oo_value *source = oo_input(cast, 0);
    const oo_tensor *tensor = oo_stored_constant(source), *result;
    if (remover->skipped[OO_CAST_CONSTANT] || !tensor || tensor->dtype == OO_STRING)
        return NULL;
    bool tiny = tensor->count <= OO_TINY_TENSOR;
    if (!tiny &&
        (source->use_count > 1 || oo_dtype_bits(target_of(cast)) > oo_dtype_bits(tensor->dtype)))
        return NULL;
    if (!oo_evaluate_lazily(cast, &tensor, &result))
        return NULL;
    bool plain = oo_is_plain_constant(result);
    oo_value *fresh = oo_replace_with_constant(&remover->pool, cast->outputs[0], result, plain);
    oo_remove_and_prune(cast);
    if (!plain)
        oo_inherit_weight_name(fresh, source);
    return oo_cast_rule_names[OO_CAST_CONSTANT];
}

static const char *cast_filled_tensor(oo_node *cast)
{
    oo_value *filled = oo_input(cast, 0);
    oo_node *fill = oo_produced_by(filled, OO_OP_ConstantOfShape);
    oo_dtype to = target_of(cast);
    if (!fill || filled->use_count > 1 || filled->pinned || oo_dtype_bits(to) < 8 || to > OO_UINT64)
        return NULL;
    oo_arena *arena = oo_node_ctx(cast)->arena;
    const oo_attr *attr = oo_find_attr(fill, "value");
    const oo_tensor *old = attr ? attr->tensor : oo_tensor_filled(arena, OO_FLOAT, OO_INTS(1), 0);
    const oo_tensor *fresh = oo_convert_exactly(arena, old, to);
    if (!fresh)
        return NULL;
    oo_set_attr(fill, oo_attr_tensor("value", fresh));
    filled->info = NULL;
    oo_infer_node(fill);
    return drop_cast(cast, filled, OO_CAST_CONSTANT_OF_SHAPE);
}

static const char *shorten_chain(const oo_cast_remover *remover, oo_node *cast)
{
    oo_value *middle = oo_input(cast, 0);
    const oo_node *first = oo_produced_by(middle, OO_OP_Cast);
    if (!first)
        return NULL;
    oo_value *source = oo_input(first, 0);
    oo_dtype from = oo_dtype_of(source), via = oo_dtype_of(middle);
    if (!remover->skipped[OO_CAST_ROUND_TRIP] && oo_cast_undoes(remover, cast, source, via))
        return drop_cast(cast, source, OO_CAST_ROUND_TRIP);
    if (remover->skipped[OO_CAST_CHAIN] || from == target_of(cast) ||
        !oo_cast_can_skip(from, via, target_of(cast)) || (from == via && clips_own_values(first)))
        return NULL;
    oo_set_input(cast, 0, source);
    oo_prune_value(middle);
    return oo_cast_rule_names[OO_CAST_CHAIN];
}

static const char *apply_one_rule(oo_cast_remover *remover, oo_node *node)
{
    if (node->op == OO_OP_CastLike)
        return remover->skipped[OO_CAST_LIKE] ? NULL : cast_like_to_cast(node);
    if (oo_dtype_of(oo_input(node, 0)) == target_of(node))
        return remover->skipped[OO_CAST_SAME_TYPE] || clips_own_values(node)
                   ? NULL
                   : drop_cast(node, oo_input(node, 0), OO_CAST_SAME_TYPE);
    const char *rule = shorten_chain(remover, node);
    rule = rule ? rule : cast_constant(remover, node);
    if (!rule && !remover->skipped[OO_CAST_CONSTANT_OF_SHAPE])
        rule = cast_filled_tensor(node);
    return rule ? rule : oo_cancel_across_nodes(remover, node);
}

static bool is_live_cast(const oo_node *node)
{
    return (node->op == OO_OP_Cast || node->op == OO_OP_CastLike) && !node->removed &&
           oo_result(node, 0) && node->outputs[0]->uses && !node->outputs[0]->pinned &&
           target_of(node) != OO_UNDEFINED;
}

static void sweep_graph(oo_cast_remover *remover, oo_graph *graph)
{
    OO_FOR_EACH_NODE (node, graph) {
        if (node->stale)
            oo_infer_node(node);
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            sweep_graph(remover, subgraph);
        while (is_live_cast(node)) {
            const char *rule = apply_one_rule(remover, node);
            if (!rule)
                break;
            oo_count_rule(remover->run, rule);
        }
    }
}

static void eliminate_casts(oo_run *run)
{
    oo_cast_remover remover = {.run = run,
                               .pool = {.values = {.arena = run->scratch}},
                               .lossy = oo_option_bool(run, "lossy", false)};
    for (int i = 0; i < OO_CAST_RULE_COUNT; i++)
        remover.skipped[i] = oo_is_skipped(run, oo_cast_rule_names[i]);
    uint64_t edits;
    do {
        oo_infer_model(run->model);
        edits = run->model->edits;
        sweep_graph(&remover, run->model->graph);
    } while (run->model->edits != edits);
}

static const oo_option options[] = {
    {.name = "lossy", .kind = OO_OPTION_BOOL, .summary = "also drop float round trips that round"},
    {.name = "skip", .kind = OO_OPTION_NAME, .summary = "a rule to leave out", .repeats = true},
    {0},
};

const oo_pass oo_pass_eliminate_casts = {
    .name = "eliminate-casts",
    .summary = "remove Casts that provably change nothing",
    .details = "Removes Casts to the same type, Casts of constants, exact round trips and needless "
               "links of chains, also around data movement and around one arithmetic operator.",
    .options = options,
    .run = eliminate_casts,
    .weights = OO_REWRITES_WEIGHTS,
    .rules = oo_cast_rule_names,
};
