#include "passes/lower/outline/outline_choice.h"

#include "base/strings.h"
#include "passes/analysis/parameters.h"
#include "passes/analysis/support.h"
#include "passes/manager/operator_options.h"

typedef struct {
    oo_run *run;
    oo_weight_survey weights;
    bool has_parameters_in_nodes;
    bool *is_chosen, *is_copied;
} chooser;

/* Constants. */

/* Any int64 counts, since sizes often pass through arithmetic before they steer anything. */
static bool steers_operators(const chooser *c, const oo_value *value)
{
    oo_reads reads = c->weights.reads[value->id];
    return !(reads & (OO_READ_AS(WEIGHT) | OO_READ_AS(BIAS))) &&
           ((reads & (OO_READ_AS(INDEX) | OO_READ_AS(SETTING))) || oo_dtype_of(value) == OO_INT64);
}

/* Checkpoints and training find weights by their names. Where Constant nodes hold parameters, the
 * name may also be all that tells another array from one. */
static bool is_named_weight(const chooser *c, const oo_value *value)
{
    oo_weight_kind kind = c->weights.kinds[value->id];
    const char *exported = oo_exported_kind(value);
    return oo_is_learnt(kind) || kind == OO_WEIGHT_BUFFER || kind == OO_WEIGHT_FROZEN ||
           oo_same_text(exported, "PARAMETER") || oo_same_text(exported, "BUFFER") ||
           (c->has_parameters_in_nodes && kind && oo_rank(value) > 0 &&
            !steers_operators(c, value));
}

static bool fits_constant_node(const oo_value *value)
{
    const oo_schema *schema = oo_schema_at(OO_OP_Constant, oo_graph_opset(value->graph));
    return schema && oo_formal_allows(oo_schema_output(schema, 0), value->type);
}

static bool belongs_inside(const chooser *c, const oo_value *value)
{
    const oo_tensor *tensor = oo_stored_constant(value);
    if (!tensor || tensor->count > OO_SMALL_TENSOR || is_named_weight(c, value) ||
        !oo_tensor_available(c->run->ctx, tensor))
        return false;
    return value->producer || (steers_operators(c, value) && fits_constant_node(value));
}

static void choose_constants(chooser *c)
{
    oo_values stored = c->weights.stored;
    for (int i = 0; i < stored.count; i++)
        c->has_parameters_in_nodes |= oo_produced_by(stored.items[i], OO_OP_Constant) &&
                                      oo_is_learnt(c->weights.kinds[stored.items[i]->id]);
    for (int i = 0; i < stored.count; i++)
        c->is_copied[stored.items[i]->id] = belongs_inside(c, stored.items[i]);
}

/* Nodes. */

static bool has_result(const oo_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            return true;
    return false;
}

static bool is_supported_throughout(oo_node *node)
{
    oo_arena *arena = oo_arena_open(oo_node_ctx(node));
    bool is_supported = !oo_why_unsupported(arena, node);
    oo_arena_close(arena);
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        OO_FOR_EACH_NODE (inner, subgraph)
            is_supported =
                is_supported && (inner->op == OO_OP_Constant || is_supported_throughout(inner));
    return is_supported;
}

/* A node without results is there for its effect, which a call would hide. */
static bool is_chosen(const chooser *c, oo_node *node)
{
    if (!has_result(node))
        return false;
    const oo_value *first = node->outputs[0];
    if (first &&
        (c->is_copied[first->id] || (oo_stored_tensor(first) && is_named_weight(c, first))))
        return false;
    if (oo_argument_at(c->run, "ops", 0))
        return oo_option_names_operator(c->run, "ops", node);
    return node->op != OO_OP_Constant && is_supported_throughout(node);
}

static void choose_nodes(oo_graph *graph, void *argument)
{
    chooser *c = argument;
    OO_FOR_EACH_NODE (node, graph)
        c->is_chosen[node->id] = is_chosen(c, node);
}

oo_outline_choice oo_choose_for_outline(oo_run *run)
{
    oo_model *model = run->model;
    chooser c = {.run = run,
                 .weights = oo_survey_weights(run->scratch, model),
                 .is_chosen = OO_NEW_ARRAY(run->scratch, bool, model->node_count),
                 .is_copied = OO_NEW_ARRAY(run->scratch, bool, model->value_count)};
    choose_constants(&c);
    oo_visit_graphs(model->graph, choose_nodes, &c);
    return (oo_outline_choice){c.is_chosen, c.is_copied};
}
