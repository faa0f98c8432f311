/* The network has a vertex for each node and value that the gradients need. The sink's side of a
 * cut is what the backward half holds. An edge from a node to its result costs that result's size,
 * and one from a value to a reader cannot be cut. */
#include "passes/autodiff/partition/saved_values.h"

#include "base/strings.h"
#include "ir/graph/signature.h"
#include "ir/infer/infer.h"
#include "passes/analysis/activity.h"
#include "passes/autodiff/partition/min_cut.h"

/* Capacities count fractions of a byte, which leaves room to break ties. */
enum {
    UNITS_PER_BYTE = 64
};

typedef struct {
    bool late;  /* only the backward half can compute it */
    int vertex; /* 0 for a value that is free in both halves */
} mark;

typedef struct {
    oo_arena *arena;
    oo_graph *graph;
    oo_cost recomputed;
    int64_t nominal, most_capacity;
    oo_activity *forward;  /* what the original outputs need */
    oo_activity *backward; /* what the gradients need */
    mark *values, *nodes;
    OO_VEC(oo_cut_edge) edges;
    int vertex_count;
} planner;

/* A step that may be skipped chooses its buffers' new values together with the optimizer's. */
static bool comes_with_optimizer_state(const oo_value *value)
{
    const oo_node *node = oo_produced_by(value, OO_OP_If);
    for (int i = 0; node && i < value->graph->outputs.count; i++) {
        const oo_output *other = value->graph->outputs.items[i];
        if (other->info.role == OO_ROLE_OPTIMIZER_STATE && other->use.value->producer == node)
            return true;
    }
    return false;
}

bool oo_is_backward_output(const oo_output *output)
{
    oo_role role = output->info.role;
    if (role == OO_ROLE_BUFFER_MUTATION)
        return comes_with_optimizer_state(output->use.value);
    return role == OO_ROLE_GRADIENT_TO_PARAMETER || role == OO_ROLE_GRADIENT_TO_USER_INPUT ||
           role == OO_ROLE_PARAMETER_MUTATION || role == OO_ROLE_OPTIMIZER_STATE;
}

bool oo_is_backward_input(const oo_value *input)
{
    return input->input->role == OO_ROLE_SEED || input->input->role == OO_ROLE_OPTIMIZER_STATE;
}

static oo_values list_operands(oo_arena *arena, const oo_node *node)
{
    oo_values operands = oo_operands_of(arena, node);
    int kept = 0;
    for (int i = 0; i < operands.count; i++)
        if (operands.items[i])
            operands.items[kept++] = operands.items[i];
    operands.count = kept;
    return operands;
}

static oo_activity *needs_of_half(const planner *p, bool backward)
{
    oo_values sinks = {0};
    for (int i = 0; i < p->graph->outputs.count; i++)
        if (oo_is_backward_output(p->graph->outputs.items[i]) == backward)
            OO_PUSH(p->arena, &sinks, p->graph->outputs.items[i]->use.value);
    return oo_activity_behind(p->arena, &oo_by_any_use, p->graph, sinks, NULL);
}

/* A scalar loss has no seed, and its whole gradient could be computed early and saved. So only
 * cheap nodes, such as a mask or a Shape, may move forward, and none that returns a gradient. */
static bool is_late(const planner *p, const oo_node *node, oo_values operands)
{
    for (int i = 0; i < operands.count; i++)
        if (p->values[operands.items[i]->id].late)
            return true;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && oo_is_graph_output(node->outputs[i]))
            return true;
    return oo_cost_of_node(node) > OO_COST_CHEAP;
}

static void add_edge(planner *p, int from, int to, int64_t capacity)
{
    OO_PUSH(p->arena, &p->edges, (oo_cut_edge){from, to, capacity});
}

/* Of two values of one size, the one that the forward half has anyway costs less. */
static void add_value(planner *p, const oo_value *value, int maker, bool made_anyway)
{
    double units = UNITS_PER_BYTE * oo_nominal_bytes(value->type, p->nominal);
    bool possible = oo_declarable_type(oo_graph_ctx(p->graph), value->type);
    int64_t capacity = p->most_capacity;
    if (possible && units < (double)p->most_capacity)
        capacity = (int64_t)units + (made_anyway ? 1 : 2);
    p->values[value->id].vertex = p->vertex_count++;
    add_edge(p, maker, p->values[value->id].vertex, capacity);
}

static void add_reader(planner *p, const oo_value *value, int reader)
{
    if (p->values[value->id].vertex)
        add_edge(p, p->values[value->id].vertex, reader, OO_CUT_NEVER);
}

/* Inputs are free, except those that the caller overwrites between the halves. */
static void add_inputs(planner *p)
{
    oo_map mutated = {.arena = p->arena};
    for (int i = 0; i < p->graph->outputs.count; i++) {
        oo_info *info = &p->graph->outputs.items[i]->info;
        if (info->target && oo_is_mutation_output(p->graph->outputs.items[i]) &&
            !oo_is_backward_output(p->graph->outputs.items[i]))
            *oo_map_name_slot(&mutated, info->target) = info;
    }
    for (int i = 0; i < p->graph->inputs.count; i++) {
        const oo_value *input = p->graph->inputs.items[i];
        mark *at = &p->values[input->id];
        at->late = oo_is_backward_input(input);
        if (at->late && oo_activity_origin(p->forward, input))
            oo_fail(oo_graph_ctx(p->graph), OO_ERROR_PASS,
                    "cannot partition: the model's own outputs depend on %s, which only the "
                    "backward half is given",
                    oo_quoted(p->arena, input->name));
        if (oo_activity_origin(p->backward, input) && oo_map_get_name(&mutated, input->name))
            add_value(p, input, OO_CUT_SOURCE, true);
    }
}

static void add_node(planner *p, const oo_node *node)
{
    mark *at = &p->nodes[node->id];
    oo_values operands = list_operands(p->arena, node);
    bool is_forward = oo_activity_has_result(p->forward, node);
    at->late = !is_forward && is_late(p, node, operands);
    if (at->late)
        at->vertex = OO_CUT_SINK;
    else if (is_forward && oo_cost_of_node(node) > p->recomputed)
        at->vertex = OO_CUT_SOURCE;
    else
        at->vertex = p->vertex_count++;

    for (int i = 0; at->vertex != OO_CUT_SOURCE && i < operands.count; i++)
        add_reader(p, operands.items[i], at->vertex);
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *result = node->outputs[i];
        if (result && at->late)
            p->values[result->id].late = true;
        else if (result && oo_activity_origin(p->backward, result))
            add_value(p, result, at->vertex, is_forward);
    }
}

static oo_values list_cut_values(const planner *p, const bool *with_sink)
{
    oo_values saved = {0};
    for (int i = 0; i < p->graph->inputs.count; i++)
        if (with_sink[p->values[p->graph->inputs.items[i]->id].vertex])
            OO_PUSH(p->arena, &saved, p->graph->inputs.items[i]);
    OO_FOR_EACH_NODE (node, p->graph)
        for (int i = 0; !with_sink[p->nodes[node->id].vertex] && i < node->output_count; i++)
            if (node->outputs[i] && with_sink[p->values[node->outputs[i]->id].vertex])
                OO_PUSH(p->arena, &saved, node->outputs[i]);
    return saved;
}

/* Small enough that the sum over all values fits. Removed values must not count, or the result
 * would depend on what happened to the model earlier. */
static int64_t most_capacity(const oo_graph *graph)
{
    int64_t values = graph->inputs.count + 1;
    OO_FOR_EACH_NODE (node, graph)
        values += node->output_count;
    return OO_CUT_NEVER / 2 / values;
}

oo_values oo_choose_saved(oo_arena *arena, oo_model *model, oo_cost recomputed, int64_t nominal)
{
    planner p = {.arena = arena,
                 .graph = model->graph,
                 .recomputed = recomputed,
                 .nominal = nominal,
                 .most_capacity = most_capacity(model->graph),
                 .vertex_count = OO_CUT_FIRST_VERTEX};
    p.values = OO_NEW_ARRAY(arena, mark, model->value_count);
    p.nodes = OO_NEW_ARRAY(arena, mark, model->node_count);
    p.forward = needs_of_half(&p, false);
    p.backward = needs_of_half(&p, true);
    add_inputs(&p);
    OO_FOR_EACH_NODE (node, p.graph)
        if (oo_activity_has_result(p.backward, node))
            add_node(&p, node);
    for (int i = 0; i < p.graph->outputs.count; i++)
        if (oo_is_backward_output(p.graph->outputs.items[i]))
            add_reader(&p, p.graph->outputs.items[i]->use.value, OO_CUT_SINK);
    return list_cut_values(&p, oo_min_cut(arena, p.vertex_count, p.edges.items, p.edges.count));
}
