/* What a step's signature says of its state, its loss and its rate. */
#include "runtime/train/trainer_parts.h"

#include <string.h>

#include "base/strings.h"
#include "ir/graph/value_queries.h"
#include "passes/training/optimizer_state.h"

static _Noreturn void refuse(const oo_trainer *trainer, const char *name, const char *problem,
                             const char *hint)
{
    oo_arena *arena = trainer->latest;
    oo_raise(trainer->ctx,
             (oo_diagnostic){.status = OO_ERROR_PASS,
                             .message = oo_format(arena, "%s %s", oo_quoted(arena, name), problem),
                             .hint = hint});
}

/* A name that is taken gets a suffix. */
static bool is_named_like(const char *name, const char *wanted)
{
    size_t size = strlen(wanted);
    return strncmp(name, wanted, size) == 0 &&
           (!name[size] || (name[size] == '_' && name[size + 1] >= '0' && name[size + 1] <= '9'));
}

static bool starts_as_float(const oo_value *input)
{
    return input->initializer && oo_dtype_is_differentiable(input->initializer->dtype);
}

static void read_input(oo_trainer *trainer, const oo_value *input)
{
    bool is_weight = oo_is_state(input) || input->input->role == OO_ROLE_CONSTANT;
    if (is_weight && input->sparse_initializer)
        refuse(trainer, input->name, "is sparse, and a trainer takes only dense weights", NULL);
    if (is_weight && !input->initializer)
        refuse(trainer, input->name, "has no value", "start the pipeline with bind-weights");
    if (!is_weight && starts_as_float(input) && input->initializer->count == 1 &&
        is_named_like(input->name, "lr"))
        trainer->rate = input;
    if (!oo_is_state(input))
        return;
    if (input->initializer->dtype == OO_STRING)
        refuse(trainer, input->name, "holds strings, which cannot be a trainer's state", NULL);
    oo_state *state = &trainer->states[trainer->state_count++];
    *state = (oo_state){.input = input, .now.name = input->name};
    *oo_map_name_slot(&trainer->state_by_name, input->name) = state;
}

static void read_output(oo_trainer *trainer, const oo_output *output)
{
    const oo_value *value = output->use.value;
    if (!trainer->loss && output->info.role == OO_ROLE_LOSS_OUTPUT)
        trainer->loss = value->name;
    const char *target = output->info.target;
    oo_state *state = target ? oo_map_get_name(&trainer->state_by_name, target) : NULL;
    if (!state || oo_same_text(state->update, value->name))
        return;
    void **updated = oo_map_name_slot(&trainer->state_by_update, value->name);
    if (state->update)
        refuse(trainer, target, "is the target of two outputs", NULL);
    if (*updated)
        refuse(trainer, value->name, "has two targets", "give one of them an Identity of it");
    /* The runtime would hand back the caller's own array, which does not last. */
    if (value->input && !oo_is_state(value))
        refuse(trainer, value->name, "is an input, and the next value of a state",
               "make an Identity of it the output");
    state->update = value->name;
    *updated = state;
}

static void link_optimizer_state(oo_trainer *trainer, oo_state *state)
{
    const oo_value *input = state->input;
    const char *target = input->input->target;
    oo_state *parameter = target ? oo_map_get_name(&trainer->state_by_name, target) : NULL;
    if (parameter && parameter != state) {
        state->parameter = parameter;
        if (is_named_like(input->name, oo_format(trainer->latest, "%s.master", target)) &&
            starts_as_float(input) && starts_as_float(parameter->input))
            parameter->master = state;
    } else if (is_named_like(input->name, OO_SKIPPED_STEPS) &&
               input->initializer->dtype == OO_INT64) {
        trainer->skipped_steps = state;
    }
}

void oo_read_step_roles(oo_trainer *trainer)
{
    const oo_graph *graph = trainer->origin->step->graph;
    if (!oo_is_training_step(graph))
        oo_raise(
            trainer->ctx,
            (oo_diagnostic){
                .status = OO_ERROR_PASS,
                .message = "the model is not a training step",
                .hint = "give a pipeline such as \"loss(kind=mse),joint,optimizer(kind=sgd)\""});
    trainer->states = OO_NEW_ARRAY(trainer->ctx->arena, oo_state, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        read_input(trainer, graph->inputs.items[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        read_output(trainer, graph->outputs.items[i]);
    for (int i = 0; i < trainer->state_count; i++)
        if (trainer->states[i].input->input->role == OO_ROLE_OPTIMIZER_STATE)
            link_optimizer_state(trainer, &trainer->states[i]);
}
