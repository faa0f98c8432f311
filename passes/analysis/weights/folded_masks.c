#include "passes/analysis/weights/folded_masks.h"

#include "base/json.h"
#include "base/strings.h"
#include "ir/build/builder.h"
#include "ir/graph/edit.h"
#include "ir/graph/weight_marks.h"
#include "ir/infer/infer.h"
#include "passes/analysis/weights/exporter_folds.h"
#include "passes/analysis/weights/module_names.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/analysis/weights/tied_weights.h"
#include "passes/analysis/weights/zero_patterns.h"

#define DOUBT_KEY "onnxopt.may_be_masked"

typedef struct {
    oo_value *weight;
    const oo_tensor *mask; /* NULL if its zeros may be values */
} suspect;
typedef OO_VEC(suspect) suspects;

static bool is_masked_already(const oo_value *weight)
{
    const oo_node *reader = weight->uses ? weight->uses->node : NULL;
    const oo_value *product = reader && reader->op == OO_OP_Mul ? oo_result(reader, 0) : NULL;
    return product && product->name && oo_glob_matches("*.masked", product->name);
}

/* The TorchScript exporter renames a kernel and its bias when it folds a BatchNormalization into
 * them, which it does to plain parameters alone. */
static bool has_normalization_built_in(const oo_node *convolution)
{
    const oo_value *bias = oo_input(convolution, 2);
    const oo_tensor *tensor = bias && oo_has_made_up_name(bias) ? oo_stored_tensor(bias) : NULL;
    return tensor && !oo_zero_pattern_of(oo_node_ctx(convolution), tensor, false).is_telling;
}

static bool exporter_may_have_masked(const oo_weight_survey *survey, const oo_value *weight)
{
    if (survey->module.is_listed)
        return oo_was_multiplied(survey, weight) || oo_was_masked(survey, weight);
    return oo_glob_matches("onnx::*", weight->name) ||
           (oo_same_text(survey->model->producer_name, "pytorch") && oo_has_made_up_name(weight));
}

static const oo_node *convolution_with(const oo_value *kernel)
{
    const oo_use *use = oo_final_use(kernel);
    bool convolves = use && (use->node->op == OO_OP_Conv || use->node->op == OO_OP_ConvTranspose);
    return convolves && use == &use->node->inputs[1] ? use->node : NULL;
}

/* False if there is no sign of a mask. */
static bool examine(const oo_weight_survey *survey, const oo_rewritten *record, suspect *found)
{
    const oo_value *weight = found->weight;
    oo_ctx *ctx = survey->model->ctx;
    if (!weight->initializer)
        return oo_value_note(weight, DOUBT_KEY) != NULL;
    const oo_node *convolution = convolution_with(weight);
    bool by_exporter =
        exporter_may_have_masked(survey, weight) &&
        !(convolution && !survey->module.is_listed && has_normalization_built_in(convolution));
    if (!by_exporter &&
        !oo_times_rewritten(record, oo_json_spelling(survey->module.arena, weight->name)))
        return false;
    oo_zero_pattern zeros = oo_zero_pattern_of(ctx, weight->initializer, convolution != NULL);
    bool is_of_layer =
        (survey->reads[weight->id] & OO_READ_AS(WEIGHT)) && weight->initializer->rank > 1;
    bool has_recorded_mask = by_exporter && oo_was_masked(survey, weight);
    if (!zeros.is_telling) /* the weight's own zeros may then cover those of the mask */
        return has_recorded_mask && is_of_layer && zeros.looks_initial;
    if (has_recorded_mask && (is_of_layer || zeros.has_negative_zero))
        found->mask = oo_mask_of_zeros(ctx, weight->initializer);
    else if (zeros.has_negative_zero)
        found->mask = zeros.regular_mask;
    /* Tables, biases and what a pass has scaled have many innocent zeros. */
    return found->mask || (by_exporter && is_of_layer) ||
           (zeros.has_negative_zero && zeros.is_scattered);
}

/* A copy of a weight that kept its name has the module's own zeros. */
static bool is_copy_of_named(oo_ties ties, const oo_value *weight)
{
    for (int i = 0; i < ties.count; i++)
        if (ties.items[i].copy == weight && !oo_has_made_up_name(ties.items[i].original))
            return true;
    return false;
}

static suspects find_suspects(oo_arena *arena, const oo_weight_survey *survey)
{
    suspects found = {0}, kept = {0};
    if (oo_is_training_graph(survey->model->graph))
        return kept;
    oo_rewritten record = oo_rewritten_in(arena, survey->model);
    oo_values sources = oo_graph_sources(arena, survey->model->graph), parameters = {0};
    for (int i = 0; i < sources.count; i++) {
        suspect next = {sources.items[i], NULL};
        if (survey->kinds[next.weight->id] != OO_WEIGHT_PARAMETER || !next.weight->name ||
            oo_value_note(next.weight, OO_VARIABLE_KEY))
            continue;
        OO_PUSH(arena, &parameters, next.weight);
        if (!is_masked_already(next.weight) && examine(survey, &record, &next))
            OO_PUSH(arena, &found, next);
    }
    oo_ties ties = found.count ? oo_find_ties(arena, &survey->module, parameters) : (oo_ties){0};
    for (int i = 0; i < found.count; i++)
        if (!is_copy_of_named(ties, found.items[i].weight))
            OO_PUSH(arena, &kept, found.items[i]);
    return kept;
}

/* A bool mask stays in a stripped model, so its file of weights needs no new tensor. */
static void multiply_by_mask(const oo_module *module, suspect masked)
{
    oo_value *weight = masked.weight;
    oo_names names = oo_module_names_of(module, weight); /* its layer will not read it directly */
    if (names.count && !oo_is_folded(weight))
        oo_keep_module_name(weight, names.items[0]);
    oo_builder b = oo_builder_new(module->arena, weight->graph, weight->graph->first);
    oo_value *mask = oo_add_initializer(
        weight->graph, oo_format(b.ctx->arena, "%s.mask", weight->name), masked.mask);
    oo_infer_source(mask);
    oo_node *factor = oo_build_node(
        &b, OO_OP_Cast, OO_ATTRS(oo_attr_int("to", oo_dtype_of(weight))), OO_OPERANDS(mask), 1);
    oo_node *product =
        oo_build_node(&b, OO_OP_Mul, OO_NO_ATTRS, OO_OPERANDS(weight, factor->outputs[0]), 1);
    product->outputs[0]->name = oo_format(b.ctx->arena, "%s.masked", weight->name);
    OO_FOR_EACH_USE (use, weight)
        if (use->node && use->node != product)
            oo_redirect_use(use, product->outputs[0]);
    oo_builder_commit(&b);
}

int oo_restore_folded_masks(oo_model *model)
{
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_weight_survey survey = oo_survey_weights(scratch, model);
    suspects found = find_suspects(scratch, &survey);
    int count = 0;
    for (int i = 0; i < found.count; i++) {
        if (!found.items[i].mask)
            continue;
        oo_raise_ir_version(model, 4); /* below it, every initializer is an input */
        multiply_by_mask(&survey.module, found.items[i]);
        count++;
    }
    oo_arena_close(scratch);
    if (count) {
        oo_assign_names(model);
        oo_infer_model(model);
    }
    return count;
}

oo_values oo_find_doubtful_zeros(oo_arena *arena, const oo_weight_survey *survey)
{
    suspects found = find_suspects(arena, survey);
    oo_values doubtful = {0};
    for (int i = 0; i < found.count; i++)
        if (!found.items[i].mask)
            OO_PUSH(arena, &doubtful, found.items[i].weight);
    return doubtful;
}

void oo_note_doubtful_zeros(oo_model *model)
{
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_weight_survey survey = oo_survey_weights(scratch, model);
    oo_values doubtful = oo_find_doubtful_zeros(scratch, &survey);
    for (int i = 0; i < doubtful.count; i++)
        oo_set_value_note(doubtful.items[i], DOUBT_KEY, "true");
    oo_arena_close(scratch);
}
