/* Gives a model's linear layers low-rank adapters, and freezes all else. */
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/weight_marks.h"
#include "ir/infer/infer.h"
#include "passes/adapters/layers.h"
#include "passes/adapters/loaded_adapters.h"
#include "passes/adapters/low_rank_branch.h"
#include "passes/adapters/new_adapters.h"
#include "passes/adapters/saved_weights.h"
#include "passes/analysis/weights/hidden_weights.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/lower/inline.h"

#include <float.h>
#include <inttypes.h>

/* Bringing the weights within reach. */

static void note_product(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph)
        *(bool *)found |= oo_named_operator(node)->linear.use != OO_NO_PRODUCT;
}

static void inline_layers(oo_run *run)
{
    bool has_product = false;
    for (int i = 0; i < run->model->functions.count; i++)
        oo_visit_graphs(run->model->functions.items[i]->body, note_product, &has_product);
    if (!has_product)
        return;
    oo_function_set custom = oo_functions_with_gradients(run);
    oo_inline_functions(run, &custom);
    oo_infer_model(run->model);
}

/* Each layer gets a matrix of its own, in the main graph. */
static void reveal_matrices(oo_run *run)
{
    oo_weight_survey survey = oo_survey_weights(run->scratch, run->model);
    oo_hidden_weights hidden = oo_find_hidden_weights(
        run->scratch, &survey, OO_HIDDEN_INSIDE | OO_HIDDEN_ALIAS | OO_HIDDEN_MERGED);
    for (int i = 0; i < hidden.count; i++) {
        const oo_hidden_weight *weight = hidden.items[i];
        /* Constant nodes count as weights only while they hold them all. */
        if (oo_is_learnt(survey.kinds[weight->stored->id]) &&
            (weight->tensor->rank == 2 || weight->how == OO_HIDDEN_IN_NODE))
            oo_reveal_weight(run->model, weight);
    }
    oo_infer_model(run->model);
}

/* Adding the adapters. */

static _Noreturn void refuse_layer(const oo_run *run, const char *layer, const char *why,
                                   const char *hint)
{
    oo_raise(run->ctx, (oo_diagnostic){.status = OO_ERROR_PASS,
                                       .message = oo_format(run->scratch, "lora: cannot adapt %s",
                                                            oo_quoted(run->scratch, layer)),
                                       .why = why,
                                       .hint = hint});
}

static oo_value *add_matrix(const oo_run *run, oo_map *taken, const oo_planned_adapter *planned,
                            const char *suffix, const oo_tensor *tensor)
{
    const oo_layer *layer = planned->layer;
    bool is_whole = planned->part == OO_WHOLE_LAYER;
    const char *name =
        oo_format(run->ctx->arena, "%s%s%s.%s", layer->weight->name, is_whole ? "" : ".",
                  is_whole ? "" : layer->parts[planned->part].name, suffix);
    oo_value *value = oo_add_initializer(run->model->graph, NULL, tensor);
    oo_value *holder = oo_map_get_name(taken, name);
    /* What an earlier merge has left makes way. */
    if (holder && holder->initializer && !holder->input && !holder->pinned &&
        oo_mark_of_weight(holder) == OO_MARK_CONSTANT) {
        holder->name = oo_claim_name(taken, oo_format(run->scratch, "%s.merged", name), holder);
        *oo_map_name_slot(taken, name) = NULL;
    }
    value->name = oo_claim_name(taken, name, value);
    oo_infer_source(value);
    return value;
}

static oo_adapter add_adapter(const oo_run *run, oo_map *taken, const oo_planned_adapter *planned)
{
    const oo_layer *layer = planned->layer;
    oo_adapter adapter = {
        .layer = planned->name,
        .alpha = planned->alpha,
        .weight = layer->can_merge ? layer->weight : NULL,
        .outputs_are_rows = layer->readers.items[0].outputs_are_rows,
        .offset = planned->part == OO_WHOLE_LAYER ? 0 : layer->parts[planned->part].offset};
    adapter.a = add_matrix(run, taken, planned, "lora_A", planned->a);
    adapter.b = add_matrix(run, taken, planned, "lora_B", planned->b);
    oo_record_adapter(&adapter);
    return adapter;
}

static void check_plan(const oo_run *run, oo_adapter_plan plan, oo_adapters earlier)
{
    if (!plan.count)
        oo_fail(run->ctx, OO_ERROR_PASS, "lora: the model has no linear layer that can be adapted");
    oo_map adapted = {.arena = run->scratch};
    for (int i = 0; i < earlier.count; i++)
        *oo_map_name_slot(&adapted, earlier.items[i].layer) = run->scratch;
    for (int i = 0; i < plan.count; i++) {
        const oo_planned_adapter *planned = &plan.items[i];
        if (planned->layer->obstacle)
            refuse_layer(run, planned->name, planned->layer->obstacle, NULL);
        if (oo_map_get_name(&adapted, planned->name))
            refuse_layer(run, planned->name, "it has an adapter already", "run merge-lora first");
    }
}

static void add_adapters(oo_run *run, oo_adapter_plan plan)
{
    oo_map taken = oo_collect_names(run->scratch, run->model->graph);
    int64_t numbers = 0;
    oo_adapters of_layer = {0};
    for (int i = 0; i < plan.count; i++) {
        const oo_planned_adapter *planned = &plan.items[i];
        numbers += planned->a->count + planned->b->count;
        OO_PUSH(run->scratch, &of_layer, add_adapter(run, &taken, planned));
        if (i + 1 == plan.count || plan.items[i + 1].layer != planned->layer) {
            oo_attach_adapters(run, planned->layer, of_layer);
            of_layer.count = 0;
        }
    }
    oo_report(run, "lora: %d adapter%s, with %" PRId64 " parameters", plan.count,
              plan.count == 1 ? "" : "s", numbers);
}

static void warn_of_new_head(const oo_run *run, oo_layers layers)
{
    for (int i = 0; i < layers.count; i++)
        if (layers.items[i]->is_head &&
            oo_mark_of_weight(layers.items[i]->weight) == OO_MARK_PARAMETER)
            oo_warn(run->ctx, "lora freezes %s; to train a new head, add it after lora",
                    oo_quoted(run->scratch, layers.items[i]->name));
}

static void lora(oo_run *run)
{
    oo_model *model = run->model;
    double alpha = oo_option_number(run, "alpha", 1);
    if (!(alpha > 0 && alpha <= FLT_MAX))
        oo_fail(run->ctx, OO_ERROR_USAGE, "lora: alpha must be a finite number above 0");
    oo_require_forward_graph(run);
    oo_leave_legacy_opset(run);
    oo_raise_ir_version(model, 4); /* below it, every initializer is an input */
    inline_layers(run);
    oo_assign_names(model);
    reveal_matrices(run);

    oo_adapters earlier = oo_recorded_adapters(run->scratch, model);
    oo_weight_survey survey = oo_survey_weights(run->scratch, model);
    oo_layers layers = oo_find_layers(run->scratch, &survey);
    oo_peft_adapter file = {0};
    if (oo_argument_at(run, "file", 0))
        file = oo_read_adapter_file(run);
    oo_adapter_plan plan = file.path ? oo_plan_loaded_adapters(run, &file, layers)
                                     : oo_plan_new_adapters(run, &survey, layers);
    oo_named_tensors others = oo_place_saved_weights(run, &file, &survey, layers);
    check_plan(run, plan, earlier);
    if (!earlier.count) {
        if (!others.count)
            warn_of_new_head(run, layers);
        oo_freeze_weights(model);
    }
    add_adapters(run, plan);
    oo_bind_saved_weights(run, &file, others);
}

static const oo_option options[] = {
    {"rank", OO_OPTION_INT, .summary = "the rank of each adapter (default: 8)"},
    {"alpha", OO_OPTION_NUMBER, .summary = "adapters are scaled by alpha / rank (default: 8)"},
    {"on", OO_OPTION_NAME, "a layer, or the end of its name (default: all but the output head)",
     .repeats = true},
    {"seed", OO_OPTION_INT, .summary = "for the random start of A (default: 0)"},
    {"file", OO_OPTION_TEXT, .summary = "take the adapters from this PEFT folder or file"},
    {"partial", OO_OPTION_BOOL, .summary = "let that file hold layers that the model lacks"},
    {"split", OO_OPTION_BOOL,
     .summary =
         "adapt packed queries, keys and values apart (default: if the exporter packed them)"},
    {0},
};

const oo_pass oo_pass_lora = {
    .name = "lora",
    .summary = "add low-rank adapters, and make them the only parameters",
    .details =
        "A layer with the weight NAME, quantised or not, gains NAME.lora_A [rank, in] and\n"
        "NAME.lora_B [out, rank], and acts as if alpha / rank * B A were added to it. B starts\n"
        "as zeros, so the results stay as they are. merge-lora and save-adapter finish the job.",
    .options = options,
    .run = lora,
};
