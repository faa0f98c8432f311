/* Making a trainer, and running its step. */
#include "runtime/train/trainer.h"
#include "runtime/train/trainer_parts.h"

#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/strings.h"
#include "io/files/file_source.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/analysis/named_values.h"
#include "passes/training/optimizer_state.h"
#include "runtime/onnxruntime/kernel_freedoms.h"
#include "runtime/onnxruntime/missing_operators.h"
#include "runtime/onnxruntime/runtime_target.h"
#include "runtime/train/seeded_random.h"

oo_trainer *oo_trainer_new(oo_session *session, oo_origin *origin)
{
    oo_ctx *ctx = session->ctx;
    oo_trainer *trainer = OO_NEW(ctx->arena, oo_trainer);
    *trainer = (oo_trainer){.ctx = ctx,
                            .session = session,
                            .origin = origin,
                            .returns_outputs = true,
                            .state_by_name.arena = ctx->arena,
                            .state_by_update.arena = ctx->arena,
                            .latest = oo_arena_lasting(ctx)};
    oo_assign_names(origin->step);
    oo_infer_model(origin->step);
    oo_read_step_roles(trainer);
    trainer->inference_outputs = oo_inference_outputs(origin);
    trainer->feeding = oo_plan_feeding(origin, trainer->rate);
    oo_copy_sources(ctx, NULL);
    return trainer;
}

oo_ctx *oo_trainer_ctx(const oo_trainer *trainer)
{
    return trainer->ctx;
}

const oo_origin *oo_trainer_origin(const oo_trainer *trainer)
{
    return trainer->origin;
}

uint64_t oo_trainer_seed(const oo_trainer *trainer)
{
    return trainer->settings.seed;
}

oo_values oo_trainer_data_inputs(const oo_trainer *trainer)
{
    return oo_data_inputs(trainer->feeding);
}

bool oo_trainer_needs_input(const oo_trainer *trainer, const oo_value *input)
{
    return oo_needs_input(trainer->feeding, input);
}

const oo_value *oo_trainer_mask_of(const oo_trainer *trainer, const oo_value *tokens)
{
    return oo_mask_of(trainer->feeding, tokens);
}

const oo_value *oo_trainer_rate_input(const oo_trainer *trainer)
{
    return trainer->rate;
}

int64_t oo_trainer_accumulation(const oo_trainer *trainer)
{
    const char *note = trainer->rate ? oo_value_note(trainer->rate, OO_ACCUMULATE_KEY) : NULL;
    int64_t count = note ? strtoll(note, NULL, 10) : 1;
    return count > 1 ? count : 1;
}

void oo_trainer_check_batch(oo_arena *arena, const oo_trainer *trainer, oo_named_tensors batch)
{
    oo_check_batch(arena, trainer->feeding, batch);
}

void oo_trainer_check_range(const oo_trainer *trainer, const oo_value *input, const char *label,
                            const oo_tensor *array)
{
    oo_check_elements(trainer->feeding, input, label, array);
}

/* Loading. */

/* The runtime's refusal becomes the reason of an error that says what was refused. */
static void explain_refusal(oo_ctx *ctx, const char *message, void (*body)(void *), void *argument)
{
    if (oo_protect(ctx, body, argument) == OO_OK)
        return;
    oo_diagnostic error = ctx->error;
    if (error.status == OO_ERROR_PASS && !ctx->error.why)
        error = (oo_diagnostic){.status = error.status, .message = message, .why = error.message};
    oo_raise(ctx, error);
}

typedef struct {
    const oo_engine *engine;
    oo_model *model;
    OrtSession *session;
} loading;

static void load_session(void *argument)
{
    loading *job = argument;
    job->session = oo_engine_load(job->engine, job->model);
}

/* The state has no defaults there, which the runtime would hold too, and a pass could make
 * constants. */
static oo_model *copy_step(const oo_model *step)
{
    oo_model *model = oo_clone_model(step);
    for (int i = 0; i < model->graph->inputs.count; i++)
        if (oo_is_state(model->graph->inputs.items[i]))
            oo_set_initializer(model->graph->inputs.items[i], NULL);
    return model;
}

/* Unless its type is known to be another, such as the strings or maps of a classifier. */
static bool is_numeric_tensor(const oo_value *value)
{
    const oo_type *type = oo_described_type(value);
    return !type || type->kind == OO_TYPE_UNSET ||
           (type->kind == OO_TYPE_TENSOR && type->dtype != OO_STRING);
}

/* The runtime binds a name once, also if the graph lists it twice. */
static oo_names list_results(const oo_trainer *trainer, const oo_graph *graph)
{
    oo_names results = {0};
    oo_map listed = {.arena = trainer->latest};
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_value *value = graph->outputs.items[i]->use.value;
        void **slot = oo_map_name_slot(&listed, value->name);
        if (!*slot && !oo_map_get_name(&trainer->state_by_update, value->name) &&
            is_numeric_tensor(value))
            OO_PUSH(trainer->ctx->arena, &results, value->name);
        *slot = value;
    }
    return results;
}

/* A step for another runtime may have that one's own operators, and meet this one's faults. */
static oo_model *fitted_to_runtime(oo_model *model)
{
    oo_missing_operators declared = {0};
    oo_learn_declared_operators(model->ctx, &declared);
    model = oo_without_missing_operators(model, &declared, false);
    return oo_with_protected_statistics(oo_lowered_for_runtime(model));
}

/* `model` is a copy of the step, or of a part of it. */
static void load(oo_trainer *trainer, oo_model *model, oo_loaded *into)
{
    oo_ctx *ctx = trainer->ctx;
    oo_loaded loaded = {.inputs.arena = ctx->arena};
    if (trainer->origin->has_target)
        model = fitted_to_runtime(model);
    oo_forbid_faulty_rounding(model);
    if (trainer->engine->random)
        oo_seed_random_nodes(trainer->session, model);
    const oo_graph *graph = model->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        *oo_map_name_slot(&loaded.inputs, input->name) = input;
    }
    loaded.results = list_results(trainer, graph);
    loading job = {trainer->engine, model, NULL};
    explain_refusal(ctx, "onnxruntime cannot load the graph", load_session, &job);
    loaded.session = job.session;
    OO_ORT_RELEASE(trainer->engine->rt, Session, into->session);
    *into = loaded;
}

static oo_names loss_alone(const oo_trainer *trainer)
{
    oo_names names = {0};
    if (trainer->loss)
        OO_PUSH(trainer->latest, &names, trainer->loss);
    return names;
}

/* The runtime starts with what the last node needs. A loss that came late would keep its operands,
 * which may be as large as the logits, through the whole backward pass. */
static void put_loss_last(oo_graph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        oo_node *node = output->use.value->producer;
        if (output->info.role == OO_ROLE_LOSS_OUTPUT && node && node->output_count == 1 &&
            output->use.value->use_count == 1)
            oo_node_insert(graph, node, NULL);
    }
}

void oo_trainer_load_step(oo_trainer *trainer)
{
    oo_model *model = copy_step(trainer->origin->step);
    if (!trainer->returns_outputs) {
        oo_names outputs = loss_alone(trainer);
        for (int i = 0; i < trainer->state_count; i++)
            if (trainer->states[i].update)
                OO_PUSH(trainer->latest, &outputs, trainer->states[i].update);
        oo_cut_to(trainer->session, model, outputs, NULL);
    }
    put_loss_last(model->graph);
    load(trainer, model, &trainer->training);
    OO_ORT_RELEASE(trainer->engine->rt, Session, trainer->evaluation.session);
    trainer->evaluation.session = NULL;
}

static void load_evaluation(oo_trainer *trainer)
{
    oo_names outputs = loss_alone(trainer);
    for (int i = 0; trainer->returns_outputs && i < trainer->inference_outputs.count; i++)
        OO_PUSH(trainer->latest, &outputs, trainer->inference_outputs.items[i]);
    if (!outputs.count)
        oo_fail(trainer->ctx, OO_ERROR_PASS, "the step has no loss to evaluate");
    const oo_origin *origin = trainer->origin;
    oo_model *model = copy_step(origin->unlowered ? origin->unlowered : origin->step);
    oo_cut_for_inference(trainer->session, model, outputs, NULL);
    load(trainer, model, &trainer->evaluation);
}

static void forget_latest_values(oo_trainer *trainer)
{
    oo_release_ports(trainer->engine, trainer->fed);
    oo_release_ports(trainer->engine, trainer->returned);
    trainer->fed = trainer->returned = (oo_ports){0};
}

static void close_trainer(void *argument)
{
    oo_trainer *trainer = argument;
    const oo_runtime *rt = trainer->engine->rt;
    forget_latest_values(trainer);
    for (int i = 0; i < trainer->state_count; i++)
        OO_ORT_RELEASE(rt, Value, trainer->states[i].now.value);
    OO_ORT_RELEASE(rt, Session, trainer->training.session);
    OO_ORT_RELEASE(rt, Session, trainer->evaluation.session);
}

void oo_trainer_start(oo_trainer *trainer)
{
    if (trainer->is_started)
        return;
    if (!trainer->engine) {
        trainer->engine = oo_engine_open(trainer->ctx, &trainer->settings);
        oo_on_close(trainer->ctx, &trainer->closer, close_trainer, trainer);
    }
    for (int i = 0; i < trainer->state_count; i++) {
        oo_state *state = &trainer->states[i];
        oo_release_ports(trainer->engine, (oo_ports){&state->now, 1, 1});
        oo_ort_copy_tensor(trainer->engine->rt, state->input->initializer, &state->now.value);
    }
    oo_trainer_load_step(trainer);
    trainer->is_started = true;
}

oo_arena *oo_trainer_begin_call(oo_trainer *trainer)
{
    trainer->ctx->file = trainer->origin->step->file;
    oo_trainer_start(trainer);
    forget_latest_values(trainer);
    oo_arena_reset(trainer->latest);
    trainer->shown = (oo_named_tensors){0};
    return trainer->latest;
}

/* Running. */

typedef struct {
    const oo_trainer *trainer;
    OrtSession *session;
    oo_ports inputs;
} running;

static void run_session(void *argument)
{
    const running *job = argument;
    oo_engine_run(job->trainer->engine, job->session, job->inputs, job->trainer->returned);
}

static const char *describe_run(oo_arena *arena, oo_named_tensors batch)
{
    oo_buffer text = {.arena = arena};
    oo_append_text(&text, "onnxruntime cannot run the graph on ");
    for (int i = 0; i < batch.count; i++)
        oo_appendf(&text, "%s%s", i ? ", " : "", oo_describe_array(arena, batch.items[i]));
    return oo_buffer_text(&text);
}

static oo_ports gather_inputs(oo_trainer *trainer, const oo_loaded *loaded, oo_named_tensors batch)
{
    oo_arena *arena = trainer->latest;
    oo_named_tensors arrays = oo_complete_batch(arena, trainer->feeding, batch, &loaded->inputs);
    oo_ports inputs = {0};
    for (int i = 0; i < arrays.count; i++) {
        OO_PUSH(arena, &trainer->fed, (oo_port){.name = arrays.items[i].name});
        oo_ort_lend_tensor(trainer->engine->rt, arrays.items[i].tensor,
                           &trainer->fed.items[i].value);
        OO_PUSH(arena, &inputs, trainer->fed.items[i]);
    }
    for (int i = 0; i < trainer->state_count; i++)
        if (oo_map_get_name(&loaded->inputs, trainer->states[i].now.name))
            OO_PUSH(arena, &inputs, trainer->states[i].now);
    return inputs;
}

static double mean_of(const oo_tensor *tensor)
{
    double sum = 0;
    for (int64_t i = 0; i < tensor->count; i++)
        sum += oo_tensor_double(tensor, i);
    return sum / (double)tensor->count;
}

static const oo_tensor *copied(oo_arena *arena, const oo_tensor *tensor)
{
    oo_tensor *copy = oo_memdup(arena, tensor, sizeof *tensor);
    copy->data = oo_memdup(arena, tensor->data, tensor->size);
    return copy;
}

/* The new state follows the results among `returned`. */
static oo_step_result run(oo_trainer *trainer, const oo_loaded *loaded, oo_named_tensors batch)
{
    oo_arena *arena = trainer->latest;
    oo_engine *engine = trainer->engine;
    running job = {trainer, loaded->session, gather_inputs(trainer, loaded, batch)};
    for (int i = 0; i < loaded->results.count; i++)
        OO_PUSH(arena, &trainer->returned, (oo_port){.name = loaded->results.items[i]});
    for (int i = 0; loaded == &trainer->training && i < trainer->state_count; i++) {
        const oo_state *state = &trainer->states[i];
        bool on_device = engine->device && state != trainer->skipped_steps;
        if (state->update)
            OO_PUSH(arena, &trainer->returned, (oo_port){state->update, NULL, on_device});
    }
    if (engine->random)
        oo_set_random_run(engine->random, trainer->steps);
    explain_refusal(trainer->ctx, describe_run(arena, batch), run_session, &job);

    oo_step_result result = {.loss = NAN, .labels = oo_count_labels(trainer->feeding, batch)};
    for (int i = 0; i < loaded->results.count; i++) {
        oo_port port = trainer->returned.items[i];
        const oo_tensor *tensor = oo_engine_read(arena, engine, port);
        if (tensor->dtype == OO_STRING)
            oo_fail(trainer->ctx, OO_ERROR_PASS,
                    "the output %s holds strings, which a trainer cannot return",
                    oo_quoted(arena, port.name));
        if (oo_map_get_name(&loaded->inputs, port.name)) /* it lies in the caller's array */
            tensor = copied(arena, tensor);
        OO_PUSH(arena, &result.outputs, (oo_named_tensor){port.name, tensor});
        if (oo_same_text(port.name, trainer->loss))
            result.loss = mean_of(tensor);
    }
    return result;
}

static oo_step_result with_counts(const oo_trainer *trainer, oo_step_result result)
{
    result.steps = trainer->steps;
    const oo_tensor *count = trainer->skipped_steps
                                 ? oo_read_state(trainer->latest, trainer, trainer->skipped_steps)
                                 : NULL;
    result.skipped_steps = count && count->count ? oo_tensor_int(count, 0) : 0;
    return result;
}

int64_t oo_trainer_skipped_steps(oo_trainer *trainer)
{
    oo_trainer_begin_call(trainer);
    return with_counts(trainer, (oo_step_result){0}).skipped_steps;
}

oo_step_result oo_trainer_step(oo_trainer *trainer, oo_named_tensors batch)
{
    oo_trainer_begin_call(trainer);
    oo_step_result result = run(trainer, &trainer->training, batch);
    for (int i = 0; i < trainer->returned.count; i++) {
        oo_port *next = &trainer->returned.items[i];
        oo_state *state = oo_map_get_name(&trainer->state_by_update, next->name);
        if (!state)
            continue;
        OO_ORT_RELEASE(trainer->engine->rt, Value, state->now.value);
        state->now = (oo_port){state->now.name, next->value, next->on_device};
        next->value = NULL;
    }
    trainer->steps++;
    return with_counts(trainer, result);
}

oo_step_result oo_trainer_evaluate(oo_trainer *trainer, oo_named_tensors batch)
{
    oo_trainer_begin_call(trainer);
    if (!trainer->evaluation.session)
        load_evaluation(trainer);
    return with_counts(trainer, run(trainer, &trainer->evaluation, batch));
}
