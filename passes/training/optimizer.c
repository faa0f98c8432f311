/* Turns a joint graph into a training step: its gradients go into an update, not to the caller. */
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/interface.h"
#include "passes/training/graph_ports.h"
#include "passes/training/lowered_statistics.h"
#include "passes/training/optimizer_groups.h"
#include "passes/training/optimizer_step.h"

#include <inttypes.h>
#include <math.h>

/* PyTorch's defaults, and for LAMB its paper's. */
static const struct {
    const char *name;
    double weight_decay, eps;
} kinds[] = {
    [OO_SGD] = {"sgd", 0, 0},
    [OO_ADAM] = {"adam", 0, 1e-8},
    [OO_ADAMW] = {"adamw", 0.01, 1e-8},
    [OO_LAMB] = {"lamb", 0.01, 1e-6},
};

static double read_number(const oo_run *run, const char *key, double otherwise, double limit)
{
    const oo_argument *argument = oo_argument_at(run, key, 0);
    return argument ? oo_checked_setting(run, argument, limit) : otherwise;
}

static oo_optimizer_settings read_settings(const oo_run *run)
{
    oo_optimizer_kind kind = OO_SGD;
    for (int i = 0; i < OO_COUNT(kinds); i++)
        if (oo_same_text(kinds[i].name, oo_option_text(run, "kind", NULL)))
            kind = (oo_optimizer_kind)i;
    oo_check_option_applies(run, "momentum", kind == OO_SGD);
    oo_check_option_applies(run, "dampening", kind == OO_SGD);
    oo_check_option_applies(run, "nesterov", kind == OO_SGD);
    oo_check_option_applies(run, "beta1", kind != OO_SGD);
    oo_check_option_applies(run, "beta2", kind != OO_SGD);
    oo_check_option_applies(run, "eps", kind != OO_SGD);
    oo_optimizer_settings s = {.kind = kind, .nesterov = oo_option_bool(run, "nesterov", false)};
    s.lr = read_number(run, "lr", 1e-3, INFINITY);
    s.weight_decay = read_number(run, "weight-decay", kinds[kind].weight_decay, INFINITY);
    s.clip_norm = read_number(run, "clip-norm", 0, INFINITY);
    s.momentum = read_number(run, "momentum", 0, INFINITY);
    s.dampening = read_number(run, "dampening", 0, INFINITY);
    s.beta1 = read_number(run, "beta1", 0.9, 1);
    s.beta2 = read_number(run, "beta2", 0.999, 1);
    s.eps = read_number(run, "eps", kinds[kind].eps, INFINITY);
    s.skips_nonfinite = oo_option_bool(run, "skip-nonfinite", true);
    s.accumulate = oo_option_int(run, "accumulate", 1);
    if (s.accumulate < 1 || s.accumulate > INT32_MAX)
        oo_fail(run->ctx, OO_ERROR_USAGE, "optimizer: accumulate= must be from 1 to %" PRId32,
                INT32_MAX);
    if (s.nesterov && (s.momentum == 0 || s.dampening != 0))
        oo_fail(run->ctx, OO_ERROR_USAGE,
                "optimizer: nesterov=true needs a momentum= and no dampening=");
    return s;
}

static bool holds_only_zeros(oo_arena *arena, const oo_tensor *tensor)
{
    if (!tensor || !oo_tensor_available(oo_arena_ctx(arena), tensor))
        return false;
    tensor = oo_tensor_load(arena, tensor);
    for (int64_t i = 0; i < tensor->count; i++)
        if (oo_tensor_double(tensor, i) != 0)
            return false;
    return true;
}

/* The zeros that `joint` gives a parameter that the loss does not depend on. PyTorch has no
 * gradient there, and its optimizers leave such a parameter alone. */
static bool is_absent_gradient(oo_arena *arena, const oo_value *gradient)
{
    while (oo_produced_by(gradient, OO_OP_Identity) || oo_produced_by(gradient, OO_OP_Expand))
        gradient = oo_input(gradient->producer, 0);
    if (!oo_produced_by(gradient, OO_OP_ConstantOfShape))
        return holds_only_zeros(arena, oo_constant(gradient));
    const oo_attr *fill = oo_find_attr(gradient->producer, "value");
    return !fill || holds_only_zeros(arena, fill->tensor);
}

static oo_value *parameter_of(const oo_run *run, const oo_map *inputs, const oo_output *gradient)
{
    const char *target = gradient->info.target;
    oo_value *parameter = target ? oo_map_get_name(inputs, target) : NULL;
    const char *name = oo_quoted(run->scratch, gradient->use.value->name);
    if (!parameter)
        oo_refuse_training(
            run, oo_format(run->scratch, "the parameter of the gradient %s is not an input", name),
            "give optimizer the whole joint graph");
    if (!oo_dtype_is_differentiable(oo_dtype_of(parameter)))
        oo_refuse_training(
            run, oo_format(run->scratch, "the parameter of the gradient %s is not float", name),
            NULL);
    return parameter;
}

/* A tied copy names its original. */
static void find_originals(oo_trained_parameters trained)
{
    for (int i = 0; i < trained.count; i++) {
        const char *name = trained.items[i].parameter->input->target;
        for (int k = 0; name && k < trained.count; k++)
            if (!trained.items[k].parameter->input->target &&
                oo_same_text(trained.items[k].parameter->name, name))
                trained.items[i].original = k;
    }
}

static oo_trained_parameters list_trained(oo_run *run, const oo_optimizer_settings *settings)
{
    const oo_graph *graph = run->model->graph;
    oo_map inputs = {.arena = run->scratch};
    for (int i = 0; i < graph->inputs.count; i++)
        *oo_map_name_slot(&inputs, graph->inputs.items[i]->name) = graph->inputs.items[i];
    oo_trained_parameters trained = {0};
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        if (output->info.role == OO_ROLE_PARAMETER_MUTATION)
            oo_refuse_training(run, "the model is a training step already", NULL);
        if (output->info.role != OO_ROLE_GRADIENT_TO_PARAMETER)
            continue;
        oo_trained_parameter entry = {.parameter = parameter_of(run, &inputs, output),
                                      .gradient = output->use.value,
                                      .rate_factor = 1,
                                      .decay = settings->weight_decay,
                                      .original = trained.count};
        OO_PUSH(run->scratch, &trained, entry);
    }
    if (!trained.count)
        oo_refuse_training(run, "the model returns no gradient of a parameter",
                           "put joint first, as in 'loss(kind=mse),joint,optimizer(kind=sgd)'");
    find_originals(trained);
    oo_apply_groups(run, settings->lr, trained);
    for (int i = 0; i < trained.count; i++)
        if (is_absent_gradient(run->scratch, trained.items[i].gradient))
            trained.items[i].decay = 0;
    return trained;
}

/* In a step, an output has a target only if it is to be fed back there. */
static void retire_gradients(oo_graph *graph)
{
    for (int i = graph->outputs.count - 1; i >= 0; i--) {
        oo_info *info = &graph->outputs.items[i]->info;
        if (info->role == OO_ROLE_GRADIENT_TO_PARAMETER) {
            oo_remove_output(graph, i);
        } else if (info->role == OO_ROLE_GRADIENT_TO_USER_INPUT) {
            info->role = OO_ROLE_USER_OUTPUT;
            info->target = NULL;
        }
    }
}

static void optimizer(oo_run *run)
{
    oo_optimizer_settings settings = read_settings(run);
    oo_model *model = run->model;
    oo_raise_ir_version(model, 4); /* below it, a default cannot be overridden */
    oo_assign_names(model);
    oo_trained_parameters trained = list_trained(run, &settings);
    oo_refuse_stale_statistics(run);
    retire_gradients(model->graph);
    oo_builder b = oo_builder_new(run->scratch, model->graph, NULL);
    oo_build_step(&b, &settings, trained);
    oo_builder_commit(&b);
    oo_order_interface(model);
    oo_report(run, "optimizer: %s updates %d parameter%s%s", kinds[settings.kind].name,
              trained.count, trained.count == 1 ? "" : "s",
              settings.accumulate > 1
                  ? oo_format(run->scratch, ", once in %" PRId64 " runs", settings.accumulate)
                  : "");
}

#define NUMBER_OPTION(key, text)                                                                   \
    {                                                                                              \
        .name = (key), .kind = OO_OPTION_NUMBER, .summary = (text)                                 \
    }

const oo_pass oo_pass_optimizer = {
    .name = "optimizer",
    .summary = "add the update step to a joint graph",
    .details =
        "The step returns NAME.new for each parameter and piece of state, in place of the\n"
        "gradients. To train, feed each output that has a target in the signature back to it.\n"
        "The definitions, defaults and names of state are PyTorch's.\n"
        "group-lr and group-decay belong to the group= or the several before them. Where groups\n"
        "overlap, the last one that gives a setting decides it.",
    .options =
        (const oo_option[]){
            {.name = "kind",
             .kind = OO_OPTION_TEXT,
             .choices = "sgd|adam|adamw|lamb",
             .required = true,
             .summary = "the optimizer"},
            NUMBER_OPTION("lr", "the default of the new input lr (default: 0.001)"),
            NUMBER_OPTION("weight-decay", "default: 0.01 for adamw and lamb, else 0"),
            {.name = "no-decay",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "a parameter that weight decay spares"},
            {.name = "group",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "parameters with a rate or a decay of their own"},
            {.name = "group-lr",
             .kind = OO_OPTION_NUMBER,
             .repeats = true,
             .summary = "their rate, which keeps its ratio to lr"},
            {.name = "group-decay",
             .kind = OO_OPTION_NUMBER,
             .repeats = true,
             .summary = "their weight decay"},
            {.name = "accumulate",
             .kind = OO_OPTION_INT,
             .summary = "update on every Nth run, with the mean of N gradients (default: 1)"},
            {.name = "skip-nonfinite",
             .kind = OO_OPTION_BOOL,
             .summary = "skip and count a run whose gradient is not finite (default: true)"},
            NUMBER_OPTION("clip-norm", "the largest norm of all gradients together (default: any)"),
            NUMBER_OPTION("momentum", "sgd (default: 0)"),
            NUMBER_OPTION("dampening", "sgd (default: 0)"),
            {.name = "nesterov", .kind = OO_OPTION_BOOL, .summary = "sgd: Nesterov's momentum"},
            NUMBER_OPTION("beta1", "the decay of the first moment (default: 0.9)"),
            NUMBER_OPTION("beta2", "the decay of the second moment (default: 0.999)"),
            NUMBER_OPTION("eps", "default: 1e-8, and 1e-6 for lamb"),
            {0},
        },
    .run = optimizer,
};
