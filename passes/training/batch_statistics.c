#include "passes/training/batch_statistics.h"

#include "base/strings.h"
#include "ir/build/channel_layout.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/signature.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "ir/target/target.h"
#include "passes/analysis/interface.h"
#include "passes/training/graph_ports.h"
#include "passes/training/input_guard.h"
#include "passes/training/normalization_layer.h"

#include <math.h>

/* Into training. */

typedef struct {
    oo_run *run;
    oo_map taken;
    oo_map fixed;  /* what some layer reads as its scale or bias, or as a statistic that stays */
    oo_map latest; /* from a buffer to its newest value: layers that share it update it in turn */
    oo_values buffers;
} tracker;

/* A weight of the main graph that starts out equal to `source`; NULL if that is computed. */
static oo_value *copy_of_weight(oo_graph *graph, const oo_value *source)
{
    while (source->producer && source->producer->op == OO_OP_Identity)
        source = oo_input(source->producer, 0);
    const oo_tensor *tensor =
        source->initializer ? source->initializer : oo_stored_constant(source);
    oo_value *copy = NULL;
    if (tensor)
        copy = oo_add_initializer(graph, NULL, tensor);
    else if (source->input && source->input->role && source->input->role != OO_ROLE_USER_INPUT)
        copy = oo_add_input(graph, NULL, source->input->type);
    if (copy)
        oo_infer_source(copy);
    return copy;
}

/* The TorchScript exporter stores equal weights once, and gives the others their names back with
 * Identity nodes. Statistics that start equal do not stay so. */
static void make_weight(oo_value *value)
{
    oo_value *copy = oo_is_graph_output(value) ? NULL : copy_of_weight(value->graph, value);
    if (!copy)
        return;
    oo_node *producer = value->producer;
    oo_replace_value(value, copy);
    oo_remove_and_prune(producer);
}

/* The weight that holds a layer's statistic and nothing else; NULL if it is not stored. */
static oo_value *own_statistic(tracker *t, oo_node *layer, int index)
{
    if (oo_input(layer, index)->producer)
        make_weight(oo_input(layer, index));
    oo_value *value = oo_input(layer, index);
    if (value->producer || value->sparse_initializer)
        return NULL;
    bool merged = oo_map_get_pointer(&t->fixed, value) ||
                  (index == OO_BN_VARIANCE && value == oo_input(layer, OO_BN_MEAN));
    if (!merged)
        return value;
    oo_value *copy = copy_of_weight(layer->graph, value);
    if (!copy)
        return NULL;
    const char *name = oo_format(t->run->scratch, "%s.%s", oo_result(layer, 0)->name,
                                 index == OO_BN_MEAN ? "running_mean" : "running_var");
    copy->name = oo_claim_name(&t->taken, name, copy);
    oo_set_input(layer, index, copy);
    return copy;
}

/* Whatever was merged into a buffer must not follow its updates. */
static void release_aliases(tracker *t, const oo_value *buffer)
{
    oo_values aliases = {0};
    OO_FOR_EACH_USE (use, buffer)
        if (use->node && use->node->op == OO_OP_Identity && use->node->graph == buffer->graph)
            OO_PUSH(t->run->scratch, &aliases, oo_result(use->node, 0));
    for (int i = aliases.count - 1; buffer->initializer && i >= 0; i--)
        make_weight(aliases.items[i]);
}

static void **latest_value(tracker *t, oo_value *buffer)
{
    void **slot = oo_map_pointer_slot(&t->latest, buffer);
    if (!*slot) {
        *slot = buffer;
        OO_PUSH(t->run->scratch, &t->buffers, buffer);
        release_aliases(t, buffer);
    }
    return slot;
}

/* How many elements a channel has in the batch. */
static oo_value *channel_size(oo_builder *b, oo_value *x, oo_value *variance)
{
    if (oo_rank(x) < 2)
        return OO_EMIT(b, Div, OO_EMIT(b, Size, x), OO_EMIT(b, Size, variance));
    oo_ints axes = oo_joined(b, OO_INTS(0), oo_spatial_axes(b, x));
    return OO_EMIT_WITH(b, ReduceProd, OO_ATTRS(oo_attr_int("keepdims", 0)),
                        oo_build_dims(b, x, axes));
}

/* Fewer than two elements have no unbiased variance. PyTorch fails on one too. */
static oo_value *require_two(const oo_run *run, oo_builder *b, const oo_node *layer, oo_value *n)
{
    double known = 0;
    if (oo_constant_number(n, &known) && known < 2)
        oo_refuse_training(
            run,
            oo_format(b->scratch,
                      "%s needs two elements a channel for a batch's variance, but its input is %s",
                      oo_node_label(b->scratch, layer),
                      oo_type_text(b->scratch, oo_input(layer, 0)->type)),
            "put set-shapes before mode, to allow a larger batch; or train with mode(train=false)");
    oo_value *too_few = OO_EMIT(b, Less, n, oo_build_scalar_like(b, 2, n));
    return OO_EMIT(b, Div, n, oo_build_assertion(b, too_few, OO_TWO_ELEMENTS_GUARD));
}

/* (n - 1) / n, where a channel has n elements in the batch. */
static oo_value *bias_of_variance(const oo_run *run, oo_builder *b, const oo_node *layer,
                                  oo_value *variance)
{
    oo_value *n = require_two(run, b, layer, channel_size(b, oo_input(layer, 0), variance));
    n = oo_build_cast(b, n, oo_dtype_of(variance) == OO_DOUBLE ? OO_DOUBLE : OO_FLOAT);
    oo_value *fewer = OO_EMIT(b, Sub, n, oo_build_scalar_like(b, 1, n));
    return oo_build_cast_like(b, OO_EMIT(b, Div, fewer, n), variance);
}

static bool overwrites_statistics(const oo_run *run)
{
    return oo_target_has(run->ctx, OO_QUIRK_batch_norm_overwrites_statistics);
}

/* The new mean of a shared layer's first use is no graph output, and so would be written over the
 * old one. That use gets a temporary, -mean, and its result is put right. */
static oo_value *shield_mean(tracker *t, oo_node *layer)
{
    oo_value *mean = oo_input(layer, OO_BN_MEAN);
    oo_builder b = oo_builder_new(t->run->scratch, layer->graph, layer);
    oo_set_input(layer, OO_BN_MEAN, OO_EMIT(&b, Neg, mean));
    b.before = layer->next;
    oo_value *factor = oo_build_scalar_like(&b, 2 * oo_get_float(layer, "momentum", 0), mean);
    return OO_EMIT(&b, Add, oo_result(layer, OO_BN_NEW_MEAN), OO_EMIT(&b, Mul, mean, factor));
}

/* ONNX blends in the batch's biased variance, and PyTorch the unbiased one. So the running variance
 * is biased on its way into the node, and unbiased again on its way out. */
static void track(tracker *t, oo_node *layer, oo_value *mean, oo_value *variance)
{
    void **latest_mean = latest_value(t, mean);
    void **latest_variance = latest_value(t, variance);
    oo_node *earlier = oo_produced_by(*latest_mean, OO_OP_BatchNormalization);
    if (earlier && oo_input(earlier, OO_BN_MEAN) == mean && overwrites_statistics(t->run))
        *latest_mean = shield_mean(t, earlier);
    oo_builder b = oo_builder_new(t->run->scratch, layer->graph, layer);
    oo_value *bias = bias_of_variance(t->run, &b, layer, variance);
    oo_set_input(layer, OO_BN_MEAN, *latest_mean);
    b.notes = oo_notes_with(b.ctx, NULL, OO_BIASED_KEY, "1");
    oo_set_input(layer, OO_BN_VARIANCE,
                 oo_build_node(&b, OO_OP_Mul, OO_NO_ATTRS, OO_OPERANDS(*latest_variance, bias), 1)
                     ->outputs[0]);
    oo_builder_commit(&b);
    oo_infer_node(layer);
    b = oo_builder_new(t->run->scratch, layer->graph, layer->next);
    *latest_mean = oo_result(layer, OO_BN_NEW_MEAN);
    *latest_variance = OO_EMIT(&b, Div, oo_result(layer, OO_BN_NEW_VARIANCE), bias);
}

static void add_mutations(tracker *t)
{
    oo_graph *graph = t->run->model->graph;
    oo_map updated = oo_mutated_names(t->run->scratch, graph);
    oo_builder b = oo_builder_new(t->run->scratch, graph, NULL);
    for (int i = 0; i < t->buffers.count; i++) {
        oo_value *buffer = t->buffers.items[i];
        if (oo_map_get_name(&updated, buffer->name))
            oo_refuse_training(t->run,
                               oo_format(b.scratch, "the model updates the statistic %s itself",
                                         oo_quoted(b.scratch, buffer->name)),
                               NULL);
        oo_expose_input(buffer, OO_ROLE_BUFFER);
        oo_add_update(&b, &t->taken, buffer, oo_map_get_pointer(&t->latest, buffer),
                      OO_ROLE_BUFFER_MUTATION, buffer->input->type);
    }
    oo_builder_commit(&b);
    if (t->buffers.count)
        oo_order_interface(t->run->model);
}

void oo_use_batch_statistics(oo_run *run, oo_nodes layers, oo_nodes others)
{
    oo_graph *graph = run->model->graph;
    tracker t = {.run = run,
                 .taken = oo_collect_names(run->scratch, graph),
                 .fixed = {.arena = run->scratch},
                 .latest = {.arena = run->scratch}};
    for (int i = 0; i < layers.count; i++)
        for (int index = OO_BN_SCALE; index <= OO_BN_BIAS; index++)
            *oo_map_pointer_slot(&t.fixed, oo_input(layers.items[i], index)) = graph;
    for (int i = 0; i < others.count; i++)
        for (int index = OO_BN_SCALE; index <= OO_BN_VARIANCE; index++)
            *oo_map_pointer_slot(&t.fixed, oo_input(others.items[i], index)) = graph;
    int untracked = 0;
    for (int i = 0; i < layers.count; i++) {
        oo_node *layer = layers.items[i];
        oo_set_attr(layer, oo_attr_int("training_mode", 1));
        oo_ensure_output(layer, OO_BN_NEW_MEAN);
        oo_ensure_output(layer, OO_BN_NEW_VARIANCE);
        oo_value *mean = layer->graph == graph ? own_statistic(&t, layer, OO_BN_MEAN) : NULL;
        oo_value *variance = mean ? own_statistic(&t, layer, OO_BN_VARIANCE) : NULL;
        layer->notes = oo_with_statistics_named(layer, layer->notes);
        if (variance) {
            track(&t, layer, mean, variance);
        } else {
            if (overwrites_statistics(run)) /* then with what they were */
                oo_set_attr(layer, oo_attr_float("momentum", 1));
            untracked++;
        }
    }
    add_mutations(&t);
    if (untracked)
        oo_warn(run->ctx,
                "the running statistics of %d BatchNormalization node%s are not updated: they are "
                "computed rather than stored, or the node lies in a subgraph",
                untracked, untracked == 1 ? "" : "s");
}

/* Max(x, -inf) is a copy with the same bits, which neither simplify nor a runtime takes away. */
void oo_protect_statistic(oo_arena *scratch, const oo_value *fresh)
{
    while (oo_produced_by(fresh, OO_OP_Identity))
        fresh = oo_input(fresh->producer, 0);
    oo_node *layer = oo_produced_by(fresh, OO_OP_BatchNormalization);
    if (!layer || (fresh->index != OO_BN_NEW_MEAN && fresh->index != OO_BN_NEW_VARIANCE) ||
        !oo_target_has(oo_node_ctx(layer), OO_QUIRK_batch_norm_overwrites_statistics))
        return;
    int index = fresh->index - OO_BN_NEW_MEAN + OO_BN_MEAN;
    oo_value *old = oo_input(layer, index);
    oo_builder b = oo_builder_new(scratch, layer->graph, layer);
    oo_set_input(layer, index, OO_EMIT(&b, Max, old, oo_build_scalar_like(&b, -INFINITY, old)));
    oo_builder_commit(&b);
}

/* Out of training. */

static void remove_protection(oo_node *layer, int index)
{
    oo_value *copy = oo_input(layer, index);
    const oo_node *max = oo_produced_by(copy, OO_OP_Max);
    double least = 0;
    if (!max || max->input_count != 2 || !oo_constant_number(oo_input(max, 1), &least) ||
        least != -INFINITY)
        return;
    oo_set_input(layer, index, oo_input(max, 0));
    oo_prune_value(copy);
}

/* The vector, if `value` is a vector times or over a scalar. */
static oo_value *rescaled_vector(const oo_value *value)
{
    if (!oo_produced_by(value, OO_OP_Mul) && !oo_produced_by(value, OO_OP_Div))
        return NULL;
    for (int i = 0; i < 2; i++)
        if (oo_rank(oo_input(value->producer, i)) == 0)
            return oo_input(value->producer, 1 - i);
    return NULL;
}

static oo_node *only_reader(const oo_value *value)
{
    return value && value->use_count == 1 ? value->uses->node : NULL;
}

static void unwrap(oo_node *layer, int index, oo_value *statistic, oo_node *correction)
{
    oo_value *wrapped = oo_input(layer, index);
    oo_value *result = oo_result(layer, index - OO_BN_MEAN + OO_BN_NEW_MEAN);
    oo_set_input(layer, index, statistic);
    if (correction)
        oo_replace_node(correction, &result, 1);
    oo_prune_value(wrapped);
}

/* Takes away what `track` put around the node, also as `simplify` may have respelled it. */
static void remove_corrections(oo_node *layer)
{
    remove_protection(layer, OO_BN_MEAN);
    remove_protection(layer, OO_BN_VARIANCE);
    oo_value *variance = rescaled_vector(oo_input(layer, OO_BN_VARIANCE));
    oo_node *unbias = only_reader(oo_result(layer, OO_BN_NEW_VARIANCE));
    if (unbias && !rescaled_vector(oo_result(unbias, 0)))
        unbias = NULL;
    /* The way out is gone if a pass such as `extract` dropped the new statistics. */
    if (!variance ||
        (!unbias && !oo_notes_get(oo_input(layer, OO_BN_VARIANCE)->producer->notes, OO_BIASED_KEY)))
        return;
    unwrap(layer, OO_BN_VARIANCE, variance, unbias);
    const oo_node *shield = oo_produced_by(oo_input(layer, OO_BN_MEAN), OO_OP_Neg);
    oo_node *restore = only_reader(oo_result(layer, OO_BN_NEW_MEAN));
    if (shield && restore && restore->op == OO_OP_Add)
        unwrap(layer, OO_BN_MEAN, oo_input(shield, 0), restore);
}

static bool is_new_statistic(const oo_output *output, const oo_map *left, const oo_map *lowered)
{
    const oo_value *value = output->use.value;
    if (!oo_is_mutation_output(output) || oo_map_get_pointer(left, value->producer))
        return false;
    return (oo_produced_by(value, OO_OP_BatchNormalization) && value->index > 0) ||
           (output->info.target && oo_map_get_name(lowered, output->info.target));
}

/* Their targets become constants again. */
static void remove_mutations(oo_arena *arena, oo_graph *graph, const oo_map *left,
                             const oo_map *lowered)
{
    oo_map targets = {.arena = arena};
    for (int i = graph->outputs.count - 1; i >= 0; i--) {
        const oo_output *output = graph->outputs.items[i];
        if (!is_new_statistic(output, left, lowered))
            continue;
        if (output->info.target)
            *oo_map_name_slot(&targets, output->info.target) = graph;
        oo_value *value = output->use.value;
        oo_remove_output(graph, i);
        if (!oo_produced_by(value, OO_OP_BatchNormalization))
            oo_prune_value(value);
    }
    for (int i = graph->inputs.count - 1; i >= 0; i--) {
        oo_value *input = graph->inputs.items[i];
        if (input->initializer && oo_map_get_name(&targets, input->name))
            oo_conceal_input(input);
    }
}

static void stop_tracking(const oo_run *run, oo_node *layer)
{
    for (int i = OO_BN_NEW_MEAN; i < layer->output_count; i++) {
        oo_value *result = oo_result(layer, i);
        if (result && result->use_count && i > OO_BN_NEW_VARIANCE)
            oo_refuse_training(run,
                               oo_format(run->scratch, "the model reads the batch statistic %s",
                                         oo_quoted(run->scratch, result->name)),
                               NULL);
        if (result && result->use_count)
            oo_replace_value(result, oo_input(layer, i - OO_BN_NEW_MEAN + OO_BN_MEAN));
        oo_set_output(layer, i, NULL);
    }
    oo_node_trim(layer);
    oo_remove_attr(layer, "training_mode");
    layer->notes = oo_without_statistics_named(run->ctx, layer->notes);
}

void oo_use_running_statistics(oo_run *run, oo_nodes layers, const oo_map *left,
                               const oo_map *lowered)
{
    for (int i = 0; i < layers.count; i++)
        if (oo_uses_batch_statistics(layers.items[i]))
            remove_corrections(layers.items[i]);
    remove_mutations(run->scratch, run->model->graph, left, lowered);
    for (int i = 0; i < layers.count; i++)
        if (oo_uses_batch_statistics(layers.items[i]))
            stop_tracking(run, layers.items[i]);
}
