/* Declares that an output is the new value of a buffer or an input, which ONNX cannot say. */
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/signature.h"
#include "passes/analysis/interface.h"
#include "passes/analysis/parameters.h"
#include "passes/training/graph_ports.h"

static void check_output(const oo_run *run, const oo_output *output, const oo_value *target)
{
    oo_arena *arena = run->scratch;
    const oo_value *value = output->use.value;
    oo_role role = output->info.role;
    if (role != OO_ROLE_NONE && role != OO_ROLE_USER_OUTPUT)
        oo_refuse_training(run,
                           oo_format(arena, "the output %s already has the kind %s",
                                     oo_quoted(arena, value->name), oo_role_name(role)),
                           NULL);
    if (oo_types_contradict(value->type, target->type))
        oo_refuse_training(
            run,
            oo_format(arena, "%s is %s, and cannot be fed back to %s, which is %s",
                      oo_quoted(arena, value->name), oo_type_text(arena, value->type),
                      oo_quoted(arena, target->name), oo_type_text(arena, target->type)),
            NULL);
}

static void check_target(const oo_run *run, const oo_value *target)
{
    oo_arena *arena = run->scratch;
    const char *name = oo_quoted(arena, target->name);
    if (target->sparse_initializer)
        oo_refuse_training(run, oo_format(arena, "%s is sparse, so it cannot be an input", name),
                           NULL);
    const oo_graph *graph = run->model->graph;
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *other = graph->outputs.items[i];
        if (!other->info.target || !oo_same_text(other->info.target, target->name) ||
            other->info.role == OO_ROLE_GRADIENT_TO_USER_INPUT)
            continue;
        oo_refuse_training(run,
                           oo_format(arena, "%s is already the target of %s, of the kind %s", name,
                                     oo_quoted(arena, other->use.value->name),
                                     oo_role_name(other->info.role)),
                           oo_is_mutation_output(other) ? NULL : "put mutate before joint");
    }
}

static void declare(oo_output *output, oo_value *target, oo_role role)
{
    bool is_buffer = target->initializer || role == OO_ROLE_PARAMETER || role == OO_ROLE_BUFFER ||
                     role == OO_ROLE_CONSTANT;
    oo_expose_input(target, is_buffer ? OO_ROLE_BUFFER : OO_ROLE_USER_INPUT);
    output->info.role = is_buffer ? OO_ROLE_BUFFER_MUTATION : OO_ROLE_USER_INPUT_MUTATION;
    output->info.target = target->name;
}

static void mutate(oo_run *run)
{
    oo_model *model = run->model;
    oo_raise_ir_version(model, 4); /* below it, a default cannot be overridden */
    oo_assign_names(model);
    const oo_role *roles = oo_classify_weights(run->scratch, model);
    oo_values outputs = oo_output_values(run->scratch, model->graph);
    oo_values targets = oo_graph_sources(run->scratch, model->graph);
    for (int i = 0; oo_argument_at(run, "output", i) || oo_argument_at(run, "target", i); i++) {
        const oo_argument *from = oo_argument_at(run, "output", i);
        const oo_argument *to = oo_argument_at(run, "target", i);
        if (!from || !to)
            oo_fail(run->ctx, OO_ERROR_USAGE, "mutate: give one target= for each output=");
        oo_output *output =
            model->graph->outputs.items[oo_select_one(run, from, "output", outputs)];
        oo_value *target = targets.items[oo_select_one(run, to, "initializer or input", targets)];
        check_output(run, output, target);
        check_target(run, target);
        declare(output, target, roles[target->id]);
    }
    oo_order_interface(model);
}

const oo_pass oo_pass_mutate = {
    .name = "mutate",
    .summary = "declare that an output is the new value of a buffer or input",
    .details =
        "A weight that is named becomes a buffer: an input with a default, which joint does\n"
        "not train. Repeat both options to declare several, in pairs.",
    .options =
        (const oo_option[]){
            {.name = "output",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .required = true,
             .summary = "the new value"},
            {.name = "target",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .required = true,
             .summary = "the initializer or input that it replaces"},
            {0},
        },
    .run = mutate,
};
