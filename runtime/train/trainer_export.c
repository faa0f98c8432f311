/* Writing the trained model. */
#include "runtime/train/trainer.h"
#include "runtime/train/trainer_parts.h"

#include "base/strings.h"
#include "io/files/transaction.h"
#include "io/weights/initial_values.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "passes/analysis/interface.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/manager/pipeline.h"
#include "passes/surgery/bind_weights/bind_weights.h"

static oo_named_tensors read_weights(oo_arena *arena, const oo_trainer *trainer)
{
    oo_named_tensors weights = {0};
    for (int i = 0; i < trainer->state_count; i++) {
        const oo_state *state = &trainer->states[i];
        if (state->input->input->role != OO_ROLE_OPTIMIZER_STATE)
            OO_PUSH(arena, &weights,
                    (oo_named_tensor){state->now.name, oo_read_state(arena, trainer, state)});
    }
    return weights;
}

static bool has_values(oo_arena *arena, const oo_model *model, oo_names names)
{
    oo_map values = oo_collect_names(arena, model->graph);
    for (int i = 0; i < names.count; i++)
        if (!oo_map_get_name(&values, names.items[i]))
            return false;
    return true;
}

/* NULL if the model has no place for a weight. */
static oo_model *bound_copy(const oo_trainer *trainer, const oo_model *model,
                            oo_named_tensors weights)
{
    oo_model *copy = oo_clone_model(model);
    oo_infer_model(copy);
    oo_run run = {.ctx = trainer->ctx,
                  .model = copy,
                  .scratch = trainer->latest,
                  .session = trainer->session};
    return oo_bind_trained(&run, weights) ? copy : NULL;
}

/* Training has made inputs of them. */
static void conceal_weights(oo_model *model, const oo_origin *origin)
{
    for (int i = model->graph->inputs.count - 1; i >= 0; i--) {
        oo_value *input = model->graph->inputs.items[i];
        oo_role role = input->input->role;
        if (!input->initializer || role == OO_ROLE_NONE || role == OO_ROLE_USER_INPUT)
            continue;
        if (oo_map_get_name(&origin->inputs, input->name))
            *input->input = (oo_info){.type = input->input->type, .notes = input->input->notes};
        else
            oo_conceal_input(input);
    }
    oo_drop_idle_signature(model);
}

static oo_model *inference_model(oo_trainer *trainer, oo_names outputs)
{
    oo_arena *arena = trainer->latest;
    const oo_origin *origin = trainer->origin;
    const oo_map *kept = outputs.count ? NULL : &origin->inputs;
    outputs = outputs.count ? outputs : trainer->inference_outputs;
    oo_named_tensors weights = read_weights(arena, trainer);
    oo_model *model = NULL;
    const oo_model *copies[] = {origin->forward, origin->unlowered};
    for (int i = 0; !model && i < OO_COUNT(copies); i++)
        if (copies[i] && has_values(arena, copies[i], outputs))
            model = bound_copy(trainer, copies[i], weights);
    model = model ? model : bound_copy(trainer, origin->step, weights);
    if (!model)
        oo_fail(trainer->ctx, OO_ERROR_PASS, "the trained weights no longer fit the step");
    oo_cut_for_inference(trainer->session, model, outputs, kept);
    conceal_weights(model, origin);
    return model;
}

typedef struct {
    oo_model *model;
    int64_t opset;
} conversion;

static void convert(void *argument)
{
    const conversion *job = argument;
    oo_infer_model(job->model);
    oo_convert_opset(job->model, job->opset);
}

/* The user's runtime may know nothing newer. A head can need more, and the model then keeps that.
 */
static oo_model *with_original_versions(const oo_origin *origin, oo_model *model)
{
    if (origin->opset >= OO_OLDEST_TARGET_OPSET && origin->opset < oo_graph_opset(model->graph)) {
        conversion job = {oo_clone_model(model), origin->opset};
        oo_status status = oo_protect(model->ctx, convert, &job);
        if (status != OO_OK && status != OO_ERROR_PASS)
            oo_raise(model->ctx, model->ctx->error);
        model = status == OO_OK ? job.model : model;
    }
    int64_t oldest = oo_oldest_ir_version(model);
    oldest = oldest > origin->ir_version ? oldest : origin->ir_version;
    model->ir_version = oldest < model->ir_version ? oldest : model->ir_version;
    return model;
}

/* Takes off the end those steps whose opset must have the last word. */
static oo_pipeline split_off_lowering(oo_pipeline *pipeline)
{
    oo_step *steps = pipeline->steps.items;
    int count = pipeline->steps.count, end = count;
    while (end && steps[end - 1].pass &&
           (oo_same_text(steps[end - 1].pass->name, "legalize") ||
            oo_same_text(steps[end - 1].pass->name, "outline")))
        end--;
    pipeline->steps.count = end;
    return end < count ? (oo_pipeline){{steps + end, count - end, count - end}} : (oo_pipeline){0};
}

void oo_trainer_export(oo_trainer *trainer, const char *path, const char *pipeline,
                       oo_names outputs)
{
    oo_ctx *ctx = trainer->ctx;
    oo_arena *arena = oo_trainer_begin_call(trainer);
    oo_transaction *own = ctx->transaction ? NULL : oo_transaction_begin(ctx);
    oo_model *model = inference_model(trainer, outputs);
    if (!pipeline)
        pipeline = "merge-lora";
    int64_t opset = oo_graph_opset(model->graph);
    oo_session *session = trainer->session;
    oo_pipeline passes = *oo_pipeline_for_target(
        session, oo_parse_pipeline(session, oo_strdup(ctx->arena, pipeline)));
    oo_pipeline lowering = split_off_lowering(&passes);
    oo_run_pipeline(session, &passes, model);
    if (opset == oo_graph_opset(model->graph))
        model = with_original_versions(trainer->origin, model);
    oo_run_pipeline(session, &lowering, model);
    oo_write_model_and_values(ctx->transaction, model, path, (oo_earlier_values){0});
    if (own)
        oo_transaction_commit(own, true);
    oo_arena_reset(arena);
}
