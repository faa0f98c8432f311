#include "passes/training/lowered_statistics.h"

#include "base/strings.h"
#include "ir/build/channel_layout.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/verify.h"
#include "passes/analysis/activity.h"
#include "passes/training/graph_ports.h"
#include "passes/training/normalization_layer.h"

enum {
    LONGEST_UPDATE = 8 /* nodes, from a batch's variance to the new running one */
};

typedef struct {
    oo_arena *arena;
    const oo_map *left; /* may be NULL */
    oo_nodes nodes;
} marked_nodes;

static void collect_marked(oo_graph *graph, void *argument)
{
    marked_nodes *marked = argument;
    OO_FOR_EACH_NODE (node, graph)
        if ((oo_notes_get(node->notes, OO_RUNNING_MEAN_KEY) ||
             node->op == OO_OP_BatchNormalization) &&
            !(marked->left && oo_map_get_pointer(marked->left, node)))
            OO_PUSH(marked->arena, &marked->nodes, node);
}

/* Every BatchNormalization, and what has come of those in training mode. */
static oo_nodes find_marked(const oo_run *run, const oo_map *left)
{
    marked_nodes marked = {.arena = run->scratch, .left = left};
    oo_visit_graphs(run->model->graph, collect_marked, &marked);
    return marked.nodes;
}

/* The node that takes the mean, if this one takes the mean of the squared differences from it. */
static oo_node *mean_behind_variance(const oo_node *node)
{
    const oo_node *square =
        node->op == OO_OP_ReduceMean ? oo_produced_by(oo_input(node, 0), OO_OP_Mul) : NULL;
    if (!square || oo_input(square, 0) != oo_input(square, 1))
        return NULL;
    const oo_node *centered = oo_produced_by(oo_input(square, 0), OO_OP_Sub);
    return centered ? oo_produced_by(oo_input(centered, 1), OO_OP_ReduceMean) : NULL;
}

static _Noreturn void refuse_switch(const oo_run *run, const oo_value *value)
{
    oo_refuse_training(run,
                       oo_format(run->scratch,
                                 "%s is part of a decomposed BatchNormalization that uses batch "
                                 "statistics, and cannot be switched to the running ones",
                                 oo_quoted(run->scratch, value->name)),
                       "make the step with decompose(keep=BatchNormalization), or bind the "
                       "trained weights into the original model");
}

static void replace_statistic(oo_run *run, oo_node *reduction, oo_value *running)
{
    oo_value *batch = oo_result(reduction, 0);
    int rank = oo_rank(batch);
    if (!running || oo_rank(running) != 1 || rank < 2)
        refuse_switch(run, batch);
    oo_builder b = oo_builder_new(run->scratch, reduction->graph, reduction);
    oo_value *fresh = oo_build_by_channel(&b, oo_build_cast_like(&b, running, batch), rank);
    if (oo_rank(fresh) < rank)
        fresh = oo_build_unsqueeze(&b, fresh, OO_INTS(0));
    oo_replace_node(reduction, &fresh, 1);
    oo_builder_commit(&b);
}

static bool has_same_marks(const oo_node *a, const oo_node *b)
{
    return oo_same_text(oo_notes_get(a->notes, OO_RUNNING_MEAN_KEY),
                        oo_notes_get(b->notes, OO_RUNNING_MEAN_KEY));
}

int oo_switch_lowered_layers(oo_run *run, const oo_map *left, oo_map *switched)
{
    oo_map weights = oo_collect_names(run->scratch, run->model->graph);
    oo_map layers = {.arena = run->scratch}; /* by running mean: those that are accounted for */
    oo_nodes marked = find_marked(run, left);
    int count = 0;
    for (int i = 0; i < marked.count; i++) {
        oo_node *node = marked.items[i];
        const char *mean = oo_notes_get(node->notes, OO_RUNNING_MEAN_KEY);
        const char *variance = oo_notes_get(node->notes, OO_RUNNING_VARIANCE_KEY);
        oo_node *batch_mean = mean && variance ? mean_behind_variance(node) : NULL;
        if (mean && node->op == OO_OP_BatchNormalization)
            *oo_map_name_slot(&layers, mean) = node;
        if (!batch_mean || !has_same_marks(batch_mean, node))
            continue;
        replace_statistic(run, node, oo_map_get_name(&weights, variance));
        replace_statistic(run, batch_mean, oo_map_get_name(&weights, mean));
        *oo_map_name_slot(&layers, mean) = node;
        *oo_map_name_slot(switched, mean) = node;
        *oo_map_name_slot(switched, variance) = node;
        count++;
    }
    for (int i = 0; i < marked.count; i++) {
        oo_node *node = marked.items[i];
        const char *mean = oo_notes_get(node->notes, OO_RUNNING_MEAN_KEY);
        if (!mean || node->removed)
            continue;
        if (!oo_map_get_name(&layers, mean) || node->op == OO_OP_ReduceMean)
            refuse_switch(run, oo_result(node, 0));
        node->notes = oo_without_statistics_named(run->ctx, node->notes);
    }
    return count;
}

static const oo_value *shared_batch_variance(const oo_value *value, int depth)
{
    const oo_node *node = value ? value->producer : NULL;
    if (!node || depth == 0)
        return NULL;
    if (node->op == OO_OP_ReduceMean)
        return mean_behind_variance(node) && value->use_count > 1 ? value : NULL;
    const oo_value *found = shared_batch_variance(oo_input(node, 0), depth - 1);
    return found ? found : shared_batch_variance(oo_input(node, 1), depth - 1);
}

/* A variance that only buffers depend on is merely being recorded. */
static bool affects_predictions(const oo_run *run, const oo_value *variance)
{
    const oo_graph *graph = run->model->graph;
    oo_values predictions = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i]->info.role != OO_ROLE_BUFFER_MUTATION)
            OO_PUSH(run->scratch, &predictions, graph->outputs.items[i]->use.value);
    return oo_activity_origin(
        oo_activity_behind(run->scratch, &oo_by_elements, graph, predictions, NULL), variance);
}

void oo_refuse_unswitched_layers(const oo_run *run, const oo_map *left)
{
    const oo_graph *graph = run->model->graph;
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        const oo_value *variance = output->info.role == OO_ROLE_BUFFER_MUTATION
                                       ? shared_batch_variance(output->use.value, LONGEST_UPDATE)
                                       : NULL;
        if (variance && !oo_map_get_pointer(left, variance->producer) &&
            affects_predictions(run, variance))
            refuse_switch(run, variance);
    }
}

/* The name of the running mean that the node's layer should update; NULL if there is none. */
static const char *expected_update(const oo_node *node, oo_activity *returned)
{
    if (!oo_activity_has_result(returned, node))
        return NULL;
    if (node->op != OO_OP_BatchNormalization)
        return oo_notes_get(node->notes, OO_RUNNING_MEAN_KEY);
    if (!oo_uses_batch_statistics(node) ||
        oo_activity_origin(returned, oo_result(node, OO_BN_NEW_MEAN)))
        return NULL;
    return oo_notes_get(oo_with_statistics_named(node, node->notes), OO_RUNNING_MEAN_KEY);
}

void oo_refuse_stale_statistics(const oo_run *run)
{
    const oo_graph *graph = run->model->graph;
    oo_nodes marked = find_marked(run, NULL);
    if (!marked.count)
        return;
    oo_map updated = oo_mutated_names(run->scratch, graph);
    oo_activity *returned = oo_activity_behind(run->scratch, &oo_by_elements, graph,
                                               oo_output_values(run->scratch, graph), NULL);
    for (int i = 0; i < marked.count; i++) {
        const char *mean = expected_update(marked.items[i], returned);
        if (mean && !oo_map_get_name(&updated, mean))
            oo_refuse_training(
                run,
                oo_format(run->scratch,
                          "%s normalises with batch statistics, but nothing updates the running "
                          "ones, which the trained model would use",
                          oo_node_label(run->scratch, marked.items[i])),
                "put mode(train=true) first; or mode(train=false, on=LAYER), to train with its "
                "running statistics fixed, if the layer is frozen, lies in a subgraph or computes "
                "them");
    }
}
