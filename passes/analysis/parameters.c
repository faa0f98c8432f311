#include "passes/analysis/parameters.h"

#include "base/strings.h"
#include "ir/graph/traits.h"
#include "ir/graph/weight_marks.h"
#include "passes/analysis/weights/masks_and_tables.h"

#include <string.h>

enum {
    AS_WEIGHT = OO_READ_AS(WEIGHT) | OO_READ_AS(BIAS),
    AS_DATA = OO_READ_AS(DATA) | OO_READ_AS(ANGLE) | OO_READ_AS_ANGLE_FACTOR,
};

const oo_tensor *oo_stored_tensor(const oo_value *value)
{
    if (!value->producer)
        return value->initializer;
    return oo_is_merged_alias(value->producer) ? oo_input(value->producer, 0)->initializer
                                               : oo_constant_node_tensor(value->producer);
}

bool oo_is_training_graph(const oo_graph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_role role = graph->outputs.items[i]->info.role;
        if (role != OO_ROLE_NONE && role != OO_ROLE_USER_OUTPUT && role != OO_ROLE_LOSS_OUTPUT)
            return true;
    }
    return false;
}

/* What the file says. */

/* A user input is what the signature calls any input that no pass had an opinion on. */
static oo_role signed_role(const oo_value *value)
{
    oo_role role = value->input ? value->input->role : OO_ROLE_NONE;
    return role == OO_ROLE_USER_INPUT ? OO_ROLE_NONE : role;
}

static oo_weight_kind kind_of_role(oo_role role)
{
    if (role == OO_ROLE_PARAMETER)
        return OO_WEIGHT_PARAMETER;
    return role == OO_ROLE_BUFFER ? OO_WEIGHT_BUFFER : OO_WEIGHT_CONSTANT;
}

static oo_role exported_role(const oo_value *value)
{
    const char *kind = oo_exported_kind(value);
    if (!kind)
        return OO_ROLE_NONE;
    if (strcmp(kind, "PARAMETER") == 0)
        return OO_ROLE_PARAMETER;
    if (strcmp(kind, "BUFFER") == 0)
        return OO_ROLE_BUFFER;
    return strcmp(kind, "CONSTANT_TENSOR") == 0 ? OO_ROLE_CONSTANT : OO_ROLE_NONE;
}

static oo_weight_kind marked_kind(const oo_value *value)
{
    static const oo_weight_kind kinds[] = {
        [OO_MARK_PARAMETER] = OO_WEIGHT_PARAMETER, [OO_MARK_BUFFER] = OO_WEIGHT_BUFFER,
        [OO_MARK_CONSTANT] = OO_WEIGHT_CONSTANT,   [OO_MARK_SETTING] = OO_WEIGHT_SETTING,
        [OO_MARK_COMPUTED] = OO_WEIGHT_COMPUTED,   [OO_MARK_FROZEN] = OO_WEIGHT_PARAMETER,
    };
    oo_weight_mark mark = oo_mark_of_weight(value);
    if (signed_role(value) && mark != OO_MARK_FROZEN)
        return kind_of_role(signed_role(value));
    if (mark)
        return kinds[mark];
    return exported_role(value) ? kind_of_role(exported_role(value)) : OO_WEIGHT_NONE;
}

/* The exporter's optimiser drops the marks of what it rewrites, but says what it started from. */
static oo_weight_kind listed_kind(const oo_module *module, const oo_value *value)
{
    if (!module->is_listed)
        return OO_WEIGHT_NONE;
    const oo_module_tensor *own =
        value->name ? oo_map_get_name(&module->by_name, value->name) : NULL;
    if (own)
        return own->is_parameter ? OO_WEIGHT_PARAMETER : OO_WEIGHT_BUFFER;
    oo_module_tensors sources = oo_folded_from(module, value);
    for (int i = 0; i < sources.count; i++)
        if (sources.items[i]->is_parameter)
            return OO_WEIGHT_PARAMETER;
    return oo_is_folded(value) ? OO_WEIGHT_CONSTANT : OO_WEIGHT_NONE;
}

/* What its uses, its elements and its name suggest. */

static bool has_name_like(const oo_value *value, const char *const *patterns)
{
    const char *dot = value->name ? strrchr(value->name, '.') : NULL;
    const char *last = dot ? dot + 1 : value->name;
    for (; last && *patterns; patterns++)
        if (oo_glob_matches(*patterns, last))
            return true;
    return false;
}
#define HAS_NAME_LIKE(value, ...) has_name_like(value, (const char *const[]){__VA_ARGS__, NULL})

static bool is_running_statistic(const oo_value *value, oo_reads reads)
{
    if (oo_is_known_statistic(value))
        return true;
    if (!(reads & OO_READ_AS(STATISTIC)) || !(reads & (AS_WEIGHT | AS_DATA)))
        return reads & OO_READ_AS(STATISTIC);
    /* An exporter merged it with a parameter of equal value; the direct use is the original. */
    OO_FOR_EACH_USE (use, value)
        if (use->node && oo_role_of_use(use) == OO_OPERAND_STATISTIC)
            return true;
    return false;
}

bool oo_is_module_attribute(const oo_weight_survey *survey, const oo_value *value)
{
    return oo_same_text(survey->model->producer_name, "pytorch") && !survey->module.is_listed &&
           !oo_has_made_up_name(value) && !value->graph->owner;
}

/* Another tool lifted it out of a node of the TorchScript exporter. */
static bool is_lifted_literal(const oo_value *value)
{
    return value->name && oo_glob_matches("/*Constant*_output_*", value->name);
}

/* Of a tensor that reaches neither a weight nor data. */
static oo_weight_kind kind_of_steering(const oo_weight_survey *survey, const oo_value *value,
                                       oo_reads reads)
{
    if (reads & OO_READ_AS(STATE))
        return oo_is_uniform(survey->model->ctx, oo_stored_tensor(value)) &&
                       !oo_is_module_attribute(survey, value)
                   ? OO_WEIGHT_STATE
                   : OO_WEIGHT_PARAMETER;
    if (reads & OO_READ_AS(MASK)) /* some models learn what they add to the scores */
        return OO_WEIGHT_NONE;
    if (reads & (OO_READ_AS(ROTARY) | OO_READ_AS_FREQUENCY))
        return OO_WEIGHT_POSITIONS;
    if (reads & OO_READ_AS(INDEX))
        return OO_WEIGHT_INDICES;
    return reads & OO_READ_AS(SETTING) ? OO_WEIGHT_SETTING : OO_WEIGHT_NONE;
}

/* A policy's log_std is learnt, and is no divisor as it is. */
static bool normalizes_data(const oo_value *value)
{
    const oo_use *use =
        HAS_NAME_LIKE(value, "mean", "std", "*_mean", "*_std") ? oo_final_use(value) : NULL;
    return use && (use->node->op == OO_OP_Sub || use->node->op == OO_OP_Div) &&
           use == &use->node->inputs[1];
}

static oo_weight_kind kind_of_data(const oo_weight_survey *survey, const oo_value *value,
                                   oo_reads reads)
{
    oo_ctx *ctx = survey->model->ctx;
    const oo_tensor *tensor = oo_stored_tensor(value);
    bool adds_to_scores = reads & (OO_READ_AS_SCORE | OO_READ_AS(MASK));
    if (HAS_NAME_LIKE(value, "*mask", "masked_bias") || oo_holds_mask(ctx, tensor) ||
        (adds_to_scores && tensor->rank > 2 && !oo_is_module_attribute(survey, value) &&
         oo_is_uniform(ctx, tensor)))
        return OO_WEIGHT_MASK;
    if (HAS_NAME_LIKE(value, "*inv_freq", "*cos_cache*", "*sin_cache*", "freqs_cos", "freqs_sin") ||
        oo_holds_rotations(ctx, tensor) || (adds_to_scores && oo_holds_distances(ctx, tensor)) ||
        ((reads & AS_DATA) == OO_READ_AS_ANGLE_FACTOR && oo_holds_frequencies(ctx, tensor)))
        return OO_WEIGHT_POSITIONS;
    if (oo_is_module_attribute(survey, value) &&
        (normalizes_data(value) || HAS_NAME_LIKE(value, "final_logits_bias")))
        return OO_WEIGHT_BUFFER;
    /* Many exporters give a scalar one axis. */
    if (tensor->count == 1 && !(reads & OO_READ_AS_ADDEND) &&
        !oo_is_module_attribute(survey, value) &&
        !HAS_NAME_LIKE(value, "w*", "*weight", "b", "b?", "b_*", "*bias", "gamma", "beta"))
        return OO_WEIGHT_SCALAR;
    return is_lifted_literal(value) ? OO_WEIGHT_CONSTANT : OO_WEIGHT_PARAMETER;
}

static oo_weight_kind guessed_kind(const oo_weight_survey *survey, const oo_value *value)
{
    oo_reads reads = survey->reads[value->id];
    if (is_running_statistic(value, reads))
        return OO_WEIGHT_BUFFER;
    if (oo_stored_tensor(value)->rank == 0)
        return OO_WEIGHT_SCALAR;
    /* Such as the ones that scale an InstanceNormalization, or a zero that Where puts in. */
    if (reads & AS_WEIGHT)
        return !value->producer && is_lifted_literal(value) &&
                       oo_is_uniform(survey->model->ctx, oo_stored_tensor(value))
                   ? OO_WEIGHT_CONSTANT
                   : OO_WEIGHT_PARAMETER;
    oo_weight_kind kind = reads & AS_DATA ? OO_WEIGHT_NONE : kind_of_steering(survey, value, reads);
    return kind ? kind : kind_of_data(survey, value, reads);
}

/* That exporter folds every parameter that it moves, so what it merely numbered was a literal. */
static bool is_exported_literal(const oo_weight_survey *survey, const oo_value *value)
{
    return survey->module.is_listed && oo_has_made_up_name(value) &&
           !(survey->reads[value->id] & AS_WEIGHT);
}

static oo_weight_kind kind_of_stored(const oo_weight_survey *survey, const oo_value *value)
{
    oo_weight_kind kind = marked_kind(value);
    if (kind)
        return kind;
    kind = listed_kind(&survey->module, value);
    if (kind && kind != OO_WEIGHT_CONSTANT)
        return oo_stored_tensor(value)->rank > 0 ? kind : OO_WEIGHT_SCALAR;
    oo_weight_kind guess = guessed_kind(survey, value);
    if (guess == OO_WEIGHT_PARAMETER && (kind || is_exported_literal(survey, value)))
        return OO_WEIGHT_CONSTANT;
    return guess;
}

/* The whole model. */

typedef struct {
    oo_arena *arena;
    oo_values values;
} collection;

static void collect_stored(oo_graph *graph, void *argument)
{
    collection *found = argument;
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (value->initializer && !(graph->owner && value->input))
            OO_PUSH(found->arena, &found->values, value);
    OO_FOR_EACH_NODE (node, graph)
        if ((node->op == OO_OP_Constant || node->op == OO_OP_Identity) && oo_result(node, 0) &&
            oo_stored_tensor(node->outputs[0]))
            OO_PUSH(found->arena, &found->values, node->outputs[0]);
}

static bool is_constant_node(const oo_value *value)
{
    return oo_produced_by(value, OO_OP_Constant) != NULL;
}

/* Returns whether any is a parameter. */
static bool judge_inputs(oo_weight_survey *survey)
{
    bool any = false;
    for (int i = 0; i < survey->model->graph->inputs.count; i++) {
        const oo_value *input = survey->model->graph->inputs.items[i];
        if (input->initializer || !oo_dtype_is_differentiable(oo_dtype_of(input)))
            continue;
        survey->kinds[input->id] = marked_kind(input);
        any = any || survey->kinds[input->id] == OO_WEIGHT_PARAMETER;
    }
    return any;
}

/* Likewise, of the Constant nodes or of all the others. */
static bool judge_stored(oo_weight_survey *survey, bool constant_nodes)
{
    bool any = false;
    for (int i = 0; i < survey->stored.count; i++) {
        const oo_value *value = survey->stored.items[i];
        if (is_constant_node(value) != constant_nodes ||
            !oo_dtype_is_differentiable(oo_stored_tensor(value)->dtype))
            continue;
        survey->kinds[value->id] = kind_of_stored(survey, value);
        any = any || survey->kinds[value->id] == OO_WEIGHT_PARAMETER;
    }
    return any;
}

static bool has_matrix_in_constant_node(const oo_weight_survey *survey)
{
    for (int i = 0; i < survey->stored.count; i++) {
        const oo_value *value = survey->stored.items[i];
        if (is_constant_node(value) && survey->kinds[value->id] == OO_WEIGHT_PARAMETER &&
            oo_stored_tensor(value)->rank > 1 && (survey->reads[value->id] & OO_READ_AS(WEIGHT)))
            return true;
    }
    return false;
}

static void demote_constant_nodes(oo_weight_survey *survey)
{
    for (int i = 0; i < survey->stored.count; i++) {
        const oo_value *value = survey->stored.items[i];
        oo_weight_kind *kind = &survey->kinds[value->id];
        if (is_constant_node(value) && !marked_kind(value) &&
            (*kind == OO_WEIGHT_PARAMETER || *kind == OO_WEIGHT_BUFFER))
            *kind = OO_WEIGHT_CONSTANT;
    }
}

/* The Constant nodes of a backward pass are its own. */
static bool has_gradients(const oo_graph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i]->info.role == OO_ROLE_GRADIENT_TO_USER_INPUT)
            return true;
    return false;
}

/* Whoever made a training graph has chosen its parameters. */
static void keep_frozen(oo_weight_survey *survey)
{
    const oo_graph *graph = survey->model->graph;
    bool chosen = false;
    for (int i = 0; i < graph->inputs.count; i++)
        chosen = chosen || signed_role(graph->inputs.items[i]) == OO_ROLE_PARAMETER;
    if (!chosen || !oo_is_training_graph(graph))
        return;
    oo_values all[] = {survey->stored, graph->inputs};
    for (int k = 0; k < OO_COUNT(all); k++)
        for (int i = 0; i < all[k].count; i++)
            if (survey->kinds[all[k].items[i]->id] == OO_WEIGHT_PARAMETER &&
                !signed_role(all[k].items[i]))
                survey->kinds[all[k].items[i]->id] = OO_WEIGHT_FROZEN;
}

/* Beside adapters, a weight is a parameter only if a pass has said so. */
static void freeze_base(oo_weight_survey *survey)
{
    oo_values all[] = {survey->stored, survey->model->graph->inputs};
    bool has_adapters = false;
    for (int k = 0; k < OO_COUNT(all); k++)
        for (int i = 0; i < all[k].count && !has_adapters; i++)
            has_adapters = oo_value_note(all[k].items[i], OO_ADAPTER_KEY) != NULL;
    for (int k = 0; has_adapters && k < OO_COUNT(all); k++)
        for (int i = 0; i < all[k].count; i++) {
            const oo_value *value = all[k].items[i];
            if (survey->kinds[value->id] == OO_WEIGHT_PARAMETER &&
                signed_role(value) != OO_ROLE_PARAMETER &&
                oo_mark_of_weight(value) != OO_MARK_PARAMETER)
                survey->kinds[value->id] = OO_WEIGHT_BASE;
        }
}

oo_weight_survey oo_survey_weights(oo_arena *arena, oo_model *model)
{
    collection found = {.arena = arena};
    oo_visit_graphs(model->graph, collect_stored, &found);
    oo_weight_survey survey = {
        .model = model,
        .module = oo_exported_module(arena, model),
        .stored = found.values,
        .reads = oo_analyze_reads(arena, model),
        .kinds = OO_NEW_ARRAY(arena, oo_weight_kind, model->value_count),
    };
    bool has_parameters = judge_inputs(&survey);
    has_parameters |= judge_stored(&survey, false);
    judge_stored(&survey, true);
    /* Constant nodes hold literals, unless the model keeps all its weights in them. */
    if (has_parameters || has_gradients(model->graph) || !has_matrix_in_constant_node(&survey))
        demote_constant_nodes(&survey);
    freeze_base(&survey);
    keep_frozen(&survey);
    return survey;
}

oo_values oo_all_weights(oo_arena *arena, const oo_weight_survey *survey)
{
    oo_values weights = {0}, inputs = survey->model->graph->inputs;
    for (int i = 0; i < survey->stored.count; i++)
        OO_PUSH(arena, &weights, survey->stored.items[i]);
    for (int i = 0; i < inputs.count; i++)
        if (!inputs.items[i]->initializer && survey->kinds[inputs.items[i]->id])
            OO_PUSH(arena, &weights, inputs.items[i]);
    return weights;
}

bool oo_is_learnt(oo_weight_kind kind)
{
    return kind == OO_WEIGHT_PARAMETER || kind == OO_WEIGHT_BASE;
}

oo_role oo_role_of_weight(const oo_weight_survey *survey, const oo_value *value)
{
    oo_weight_kind kind = survey->kinds[value->id];
    if (signed_role(value))
        return signed_role(value);
    if (kind == OO_WEIGHT_PARAMETER || kind == OO_WEIGHT_BUFFER)
        return kind == OO_WEIGHT_PARAMETER ? OO_ROLE_PARAMETER : OO_ROLE_BUFFER;
    if (kind && exported_role(value) == OO_ROLE_CONSTANT)
        return OO_ROLE_CONSTANT;
    bool is_fed = value->input && !value->graph->owner &&
                  (survey->model->ir_version >= 4 || !value->initializer);
    return is_fed ? OO_ROLE_USER_INPUT : OO_ROLE_NONE;
}

oo_role *oo_classify_weights(oo_arena *arena, oo_model *model)
{
    oo_role *roles = OO_NEW_ARRAY(arena, oo_role, model->value_count);
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_weight_survey survey = oo_survey_weights(scratch, model);
    oo_values all[] = {survey.stored, model->graph->inputs};
    for (int k = 0; k < OO_COUNT(all); k++)
        for (int i = 0; i < all[k].count; i++)
            roles[all[k].items[i]->id] = oo_role_of_weight(&survey, all[k].items[i]);
    oo_arena_close(scratch);
    return roles;
}
