/* Switches Dropout and BatchNormalization between training and evaluation. */
#include "ir/graph/edit.h"
#include "ir/graph/signature.h"
#include "ir/graph/traits.h"
#include "ir/infer/infer.h"
#include "passes/analysis/interface.h"
#include "passes/analysis/weights/hidden_weights.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/lower/inline.h"
#include "passes/training/batch_statistics.h"
#include "passes/training/graph_ports.h"
#include "passes/training/layer_choice.h"
#include "passes/training/lowered_statistics.h"

#include <inttypes.h>
#include <string.h>

enum {
    DROPOUT_TRAINING_INPUT = 2,
    FIRST_OPSET_WITH_DROPOUT_SWITCH = 12,
    FIRST_OPSET_WITH_NORMALIZATION_SWITCH = 14,
};

typedef struct {
    oo_arena *arena;
    const oo_map *left;
    oo_nodes dropouts, normalizations; /* those to switch */
    oo_nodes other_normalizations;
    int other_dropouts;
    int folded, removed; /* normalizations and dropouts of which an exporter left only traces */
} layers;

static bool chooses_layers(const oo_run *run)
{
    return oo_argument_at(run, "on", 0) || oo_argument_at(run, "keep", 0);
}

static bool mentions(const char *text, const char *word)
{
    return text && strstr(text, word);
}

/* By the traces that PyTorch's exporters leave: names from the old one, metadata from the new. */
static bool holds_folded_normalization(const oo_node *node)
{
    if (node->op == OO_OP_Conv && oo_input(node, 2) &&
        mentions(oo_input(node, 1)->name, "onnx::Conv_") &&
        mentions(oo_input(node, 2)->name, "onnx::Conv_"))
        return true;
    return mentions(oo_notes_get(node->notes, "pkg.onnxscript.rewriter.rule_name"),
                    "FuseBatchNormInto");
}

static bool replaces_dropout(const oo_node *node)
{
    return node->op == OO_OP_Identity &&
           mentions(oo_notes_get(node->notes, "pkg.torch.onnx.class_hierarchy"),
                    "torch.nn.modules.dropout.");
}

static void collect_layers(oo_graph *graph, void *argument)
{
    layers *found = argument;
    OO_FOR_EACH_NODE (node, graph) {
        bool is_left = oo_map_get_pointer(found->left, node);
        if (node->op == OO_OP_Dropout && is_left)
            found->other_dropouts++;
        else if (node->op == OO_OP_Dropout)
            OO_PUSH(found->arena, &found->dropouts, node);
        else if (node->op == OO_OP_BatchNormalization)
            OO_PUSH(found->arena, is_left ? &found->other_normalizations : &found->normalizations,
                    node);
        found->folded += holds_folded_normalization(node);
        found->removed += replaces_dropout(node);
    }
}

static layers find_layers(const oo_run *run, const oo_map *left)
{
    layers found = {.arena = run->scratch, .left = left};
    oo_visit_graphs(run->model->graph, collect_layers, &found);
    return found;
}

/* By name, since a node that takes an attribute from its caller is not resolved. */
static void find_layer_in_function(oo_graph *graph, void *found)
{
    if (!oo_graph_function(graph))
        return;
    OO_FOR_EACH_NODE (node, graph)
        *(bool *)found |= oo_named_operator(node)->id == OO_OP_Dropout ||
                          oo_named_operator(node)->id == OO_OP_BatchNormalization;
}

/* Each call has statistics of its own. */
static void inline_layers(oo_run *run)
{
    bool found = false;
    oo_visit_model(run->model, find_layer_in_function, &found);
    if (!found)
        return;
    oo_function_set custom = oo_functions_with_gradients(run);
    oo_inline_functions(run, &custom);
}

/* The newer exporter stores equal tensors once, and all layers start with the same statistics. */
static void separate_merged_layers(oo_run *run)
{
    oo_map none = {.arena = run->scratch};
    if (find_layers(run, &none).normalizations.count < 2)
        return;
    oo_weight_survey survey = oo_survey_weights(run->scratch, run->model);
    oo_hidden_weights merged = oo_find_hidden_weights(run->scratch, &survey, OO_HIDDEN_MERGED);
    for (int i = 0; i < merged.count; i++)
        if (merged.items[i]->origin &&
            merged.items[i]->uses.items[0]->node->op == OO_OP_BatchNormalization)
            oo_reveal_weight(run->model, merged.items[i]);
    oo_infer_model(run->model);
}

static void refuse_gradients(const oo_run *run)
{
    const oo_graph *graph = run->model->graph;
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        oo_role role = output->info.role;
        if (role != OO_ROLE_NONE && role != OO_ROLE_USER_OUTPUT && role != OO_ROLE_LOSS_OUTPUT &&
            !oo_is_mutation_output(output))
            oo_refuse_training(run, "the model's backward pass was built for its present mode",
                               "put mode before joint");
    }
}

static bool raise_opset_for_training(oo_run *run, layers found)
{
    int64_t from = oo_graph_opset(run->model->graph);
    int64_t to = found.dropouts.count ? FIRST_OPSET_WITH_DROPOUT_SWITCH : from;
    if (found.normalizations.count)
        to = FIRST_OPSET_WITH_NORMALIZATION_SWITCH;
    if (to <= from)
        return false;
    oo_raise_opset(run, to);
    oo_warn(run->ctx,
            "mode raised the opset from %" PRId64 " to %" PRId64 ", which has training_mode", from,
            to);
    return true;
}

static void switch_dropout(oo_run *run, oo_node *node, bool train)
{
    oo_value *old = oo_input(node, DROPOUT_TRAINING_INPUT);
    if (!old && !train)
        return;
    oo_builder b = oo_builder_new(run->scratch, node->graph, node);
    oo_set_input(node, DROPOUT_TRAINING_INPUT, train ? oo_build_scalar(&b, OO_BOOL, 1) : NULL);
    oo_builder_commit(&b);
    oo_node_trim(node);
    if (old)
        oo_prune_value(old);
}

static void warn_of_missing_layers(oo_run *run, layers found)
{
    if (found.folded)
        oo_warn(run->ctx,
                "the exporter seems to have folded %d BatchNormalization node%s away, which mode "
                "cannot switch; export with optimize=False or do_constant_folding=False",
                found.folded, found.folded == 1 ? "" : "s");
    if (found.removed)
        oo_warn(run->ctx,
                "the exporter removed %d Dropout node%s, which mode cannot switch; export with "
                "those modules in training mode",
                found.removed, found.removed == 1 ? "" : "s");
    if (!found.folded && !found.removed && !found.dropouts.count && !found.normalizations.count &&
        !chooses_layers(run))
        oo_warn(run->ctx, "mode found no Dropout and no BatchNormalization to switch: exporters "
                          "and simplify remove the first in evaluation mode, and fold the second "
                          "into its neighbour; export in training mode to keep them");
}

static void start_training(oo_run *run, oo_map *left)
{
    bool has_new_nodes = raise_opset_for_training(run, find_layers(run, left));
    oo_assign_names(run->model);
    if (has_new_nodes)
        *left = oo_layers_left_alone(run);
    layers found = find_layers(run, left);
    if (found.normalizations.count)
        oo_raise_ir_version(run->model, 4); /* below it, a default cannot be overridden */
    oo_infer_model(run->model);
    oo_use_batch_statistics(run, found.normalizations, found.other_normalizations);
    warn_of_missing_layers(run, found);
}

static void report(oo_run *run, layers found, int lowered, bool train)
{
    bool lacks_dropout = train && !found.dropouts.count && !found.other_dropouts;
    oo_report(run, "mode: %d Dropout and %d BatchNormalization nodes are in %s mode%s",
              found.dropouts.count, found.normalizations.count + lowered,
              train ? "training" : "evaluation",
              lacks_dropout ? " (exporters remove Dropout in evaluation mode)" : "");
    if (chooses_layers(run))
        oo_report(run, "mode: %d Dropout and %d BatchNormalization nodes stay as they were",
                  found.other_dropouts, found.other_normalizations.count);
}

static void mode(oo_run *run)
{
    bool train = oo_option_bool(run, "train", false);
    refuse_gradients(run);
    oo_leave_legacy_opset(run);
    inline_layers(run);
    oo_assign_names(run->model);
    oo_infer_model(run->model);
    if (train || chooses_layers(run))
        separate_merged_layers(run);
    oo_map left = oo_layers_left_alone(run);
    oo_map switched = {.arena = run->scratch};
    int lowered = train ? 0 : oo_switch_lowered_layers(run, &left, &switched);
    /* Training starts from evaluation, whatever mode the model came in. */
    oo_use_running_statistics(run, find_layers(run, &left).normalizations, &left, &switched);
    if (train)
        start_training(run, &left);
    else
        oo_refuse_unswitched_layers(run, &left);
    oo_drop_idle_signature(run->model);
    layers found = find_layers(run, &left);
    for (int i = 0; i < found.dropouts.count; i++)
        switch_dropout(run, found.dropouts.items[i], train);
    report(run, found, lowered, train);
}

const oo_pass oo_pass_mode = {
    .name = "mode",
    .summary = "switch Dropout and BatchNormalization between training and evaluation",
    .details =
        "In training, running statistics are buffers, and their new values are outputs that\n"
        "follow PyTorch's. Put it before simplify and joint.\n"
        "A layer answers to its node's name, its result's, its weights' and its modules'.",
    .options =
        (const oo_option[]){
            {.name = "train",
             .kind = OO_OPTION_BOOL,
             .required = true,
             .summary = "true for training, false for evaluation"},
            {.name = "on",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "layers to switch (default: all)"},
            {.name = "keep",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "layers to leave as they are"},
            {0},
        },
    .run = mode,
};
