#include "runtime/train/origin.h"

#include "base/strings.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "passes/analysis/activity.h"
#include "passes/analysis/weights/earlier_values.h"
#include "runtime/onnxruntime/runtime_target.h"

/* After these, the step's forward part computes what it did before, in the same weights. */
static const char *const faithful_passes[] = {
    "optimizer",
    "simplify",
    "decompose",
    "canonicalize",
    "cse",
    "dce",
    "fold",
    "fuse",
    "infer-shapes",
    "eliminate-casts",
    "lift-constants",
    "inline",
    "convert-opset",
    "legalize",
    "outline",
    "none",
};

/* These raise the opset for nodes that the inference model may well be without. */
static const char *const training_passes[] = {"mode", "loss", "append", "head", "lora", "joint"};

bool oo_is_training_step(const oo_graph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i]->info.role == OO_ROLE_PARAMETER_MUTATION)
            return true;
    return false;
}

bool oo_is_state(const oo_value *value)
{
    oo_role role = value->input ? value->input->role : OO_ROLE_NONE;
    return role == OO_ROLE_PARAMETER || role == OO_ROLE_BUFFER || role == OO_ROLE_OPTIMIZER_STATE;
}

oo_stored_weights *oo_list_stored_weights(oo_arena *arena, const oo_model *model)
{
    oo_stored_weights *stored = OO_NEW(arena, oo_stored_weights);
    stored->values = oo_graph_sources(arena, model->graph);
    stored->tensors = OO_NEW_ARRAY(arena, const oo_tensor *, stored->values.count);
    for (int i = 0; i < stored->values.count; i++)
        stored->tensors[i] = stored->values.items[i]->initializer;
    return stored;
}

/* Gives NULL if the copy cannot follow. */
static oo_model *with_bound_weights(oo_model *copy, const oo_stored_weights *before)
{
    if (!copy)
        return NULL;
    oo_arena *scratch = oo_arena_open(copy->ctx);
    oo_map names = oo_collect_names(scratch, copy->graph);
    for (int i = 0; copy && i < before->values.count; i++) {
        const oo_value *value = before->values.items[i];
        if (value->initializer == before->tensors[i] || oo_is_state(value))
            continue;
        oo_value *twin = oo_map_get_name(&names, value->name);
        /* It must have been the very same weight, which a later pass may have rewritten. */
        if (twin && !twin->producer && twin->initializer == before->tensors[i] &&
            twin->use_count <= value->use_count)
            oo_set_initializer(twin, value->initializer);
        else
            copy = NULL;
    }
    oo_arena_close(scratch);
    return copy;
}

void oo_follow_bound_weights(oo_origin *origin, const oo_stored_weights *before)
{
    origin->forward = with_bound_weights(origin->forward, before);
    origin->unlowered = with_bound_weights(origin->unlowered, before);
}

void oo_follow_earlier_values(oo_origin *origin, oo_earlier_values values)
{
    origin->has_target |= values.tensors.count > 0;
    oo_model *models[] = {origin->step, origin->forward, origin->unlowered};
    for (int i = 0; values.tensors.count && i < OO_COUNT(models); i++)
        if (models[i])
            oo_restore_earlier_values(models[i], values);
}

static bool is_called(const oo_pass *pass, const char *name)
{
    return oo_same_text(pass->name, name);
}

static bool is_among(const oo_pass *pass, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (is_called(pass, names[i]))
            return true;
    return false;
}

/* A check repeats the passes on other models. */
static void before_pass(oo_pass_watcher *watcher, const oo_pass *pass, oo_model *model)
{
    oo_origin *origin = (oo_origin *)watcher;
    if (model != origin->step)
        return;
    origin->opset_before_pass = oo_graph_opset(model->graph);
    if (is_called(pass, "joint")) {
        oo_assign_names(model);
        origin->forward = oo_clone_model(model);
        origin->unlowered = NULL;
        return;
    }
    if (is_called(pass, "legalize") && !origin->unlowered) {
        oo_assign_names(model);
        origin->unlowered = oo_clone_model(model);
    }
    if (is_called(pass, "bind-weights")) {
        origin->before_binding = oo_list_stored_weights(model->ctx->arena, model);
        return;
    }
    if (!is_among(pass, faithful_passes, OO_COUNT(faithful_passes)))
        origin->forward = origin->unlowered = NULL;
}

/* One run of a pass. */
typedef struct {
    bool differentiates;
} adder;

static void note_addition(oo_origin *origin, const char *name, adder *by)
{
    void **slot = name ? oo_map_name_slot(&origin->added, name) : NULL;
    if (slot && !*slot)
        *slot = by;
}

static void note_additions(oo_origin *origin, bool differentiates)
{
    const oo_graph *graph = origin->step->graph;
    adder *by = OO_NEW(origin->added.arena, adder);
    by->differentiates = differentiates;
    for (int i = 0; i < graph->inputs.count; i++)
        note_addition(origin, graph->inputs.items[i]->name, by);
    for (int i = 0; i < graph->outputs.count; i++)
        note_addition(origin, graph->outputs.items[i]->use.value->name, by);
}

static void note_versions(oo_origin *origin)
{
    origin->opset = oo_graph_opset(origin->step->graph);
    origin->ir_version = origin->step->ir_version;
}

static void after_pass(oo_pass_watcher *watcher, const oo_pass *pass, oo_model *model)
{
    oo_origin *origin = (oo_origin *)watcher;
    if (model != origin->step)
        return;
    note_additions(origin, is_called(pass, "joint"));
    bool converts = is_called(pass, "convert-opset") ||
                    oo_graph_opset(model->graph) != origin->opset_before_pass;
    bool serves_training = is_among(pass, training_passes, OO_COUNT(training_passes)) ||
                           (is_called(pass, "legalize") && oo_is_training_step(model->graph));
    if (converts && !origin->forward && !serves_training)
        note_versions(origin);
    if (is_called(pass, "bind-weights"))
        oo_follow_bound_weights(origin, origin->before_binding);
}

oo_origin *oo_origin_new(oo_model *model)
{
    oo_arena *arena = model->ctx->arena;
    oo_origin *origin = OO_NEW(arena, oo_origin);
    *origin = (oo_origin){.watcher = {before_pass, after_pass},
                          .step = model,
                          .target = oo_with_runtime_quirks(model->ctx),
                          .has_target = model->ctx->target->is_chosen,
                          .inputs.arena = arena,
                          .added.arena = arena};
    oo_assign_names(model);
    const oo_graph *graph = model->graph;
    origin->was_step = oo_is_training_step(graph);
    for (int i = 0; i < graph->outputs.count; i++)
        OO_PUSH(arena, &origin->outputs, graph->outputs.items[i]->use.value->name);
    /* An input that has a role was made one for training, or by stripping. */
    for (int i = 0; !origin->was_step && i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        if (input->input->role == OO_ROLE_NONE || input->input->role == OO_ROLE_USER_INPUT)
            *oo_map_name_slot(&origin->inputs, input->name) = input;
    }
    note_additions(origin, false);
    note_versions(origin);
    return origin;
}

bool oo_was_added(const oo_origin *origin, const oo_value *input)
{
    return !origin->was_step && !oo_map_get_name(&origin->inputs, input->name);
}

/* What depends on the inputs that came with a loss, as an accuracy beside it does. */
static oo_activity *find_supervised(oo_arena *arena, const oo_origin *origin)
{
    const oo_graph *graph = origin->step->graph;
    oo_activity *supervised = oo_activity_new(arena, &oo_by_any_use);
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *loss = graph->outputs.items[i];
        const adder *by = oo_map_get_name(&origin->added, loss->use.value->name);
        for (int k = 0; loss->info.role == OO_ROLE_LOSS_OUTPUT && k < graph->inputs.count; k++) {
            const oo_value *input = graph->inputs.items[k];
            if (oo_was_added(origin, input) && !oo_is_state(input) &&
                oo_map_get_name(&origin->added, input->name) == by)
                oo_activity_add_source(supervised, input);
        }
    }
    OO_FOR_EACH_NODE (node, graph)
        oo_activity_step(supervised, node);
    return supervised;
}

oo_names oo_inference_outputs(const oo_origin *origin)
{
    oo_ctx *ctx = origin->step->ctx;
    const oo_graph *graph = origin->step->graph;
    oo_arena *scratch = oo_arena_open(ctx);
    oo_map unlisted = {.arena = scratch};
    for (int i = 0; i < graph->outputs.count; i++)
        *oo_map_name_slot(&unlisted, graph->outputs.items[i]->use.value->name) =
            graph->outputs.items[i];
    oo_names names = {0};
    for (int i = 0; !origin->was_step && i < origin->outputs.count; i++) {
        void **slot = oo_map_name_slot(&unlisted, origin->outputs.items[i]);
        const oo_output *output = *slot;
        oo_role role = output ? output->info.role : OO_ROLE_NONE;
        if (role == OO_ROLE_USER_OUTPUT || role == OO_ROLE_LOSS_OUTPUT ||
            role == OO_ROLE_USER_INPUT_MUTATION)
            OO_PUSH(ctx->arena, &names, origin->outputs.items[i]);
        *slot = NULL;
    }
    oo_activity *supervised = find_supervised(scratch, origin);
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_value *value = graph->outputs.items[i]->use.value;
        const adder *by = oo_map_get_name(&origin->added, value->name);
        if (graph->outputs.items[i]->info.role == OO_ROLE_USER_OUTPUT &&
            oo_map_get_name(&unlisted, value->name) && !(by && by->differentiates) &&
            !oo_activity_origin(supervised, value))
            OO_PUSH(ctx->arena, &names, value->name);
    }
    bool has_none = !names.count;
    for (int i = 0; has_none && i < graph->outputs.count; i++)
        if (graph->outputs.items[i]->info.role == OO_ROLE_LOSS_OUTPUT)
            OO_PUSH(ctx->arena, &names, graph->outputs.items[i]->use.value->name);
    oo_arena_close(scratch);
    return names;
}
