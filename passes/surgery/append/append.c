/* Joins a second model to the first, whose values feed some of its inputs. */
#include "base/strings.h"
#include "io/io.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/signature.h"
#include "ir/graph/weight_marks.h"
#include "ir/infer/infer.h"
#include "passes/analysis/named_values.h"
#include "passes/analysis/weights/hidden_weights.h"
#include "passes/analysis/weights/module_names.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/surgery/append/appending.h"
#include "passes/training/graph_ports.h"
#include "passes/training/input_guard.h"

static void refuse_backward_pass(const oo_appending *a)
{
    const oo_graph *graph = a->second->graph;
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        oo_role role = output->info.role;
        if (role != OO_ROLE_NONE && role != OO_ROLE_USER_OUTPUT && role != OO_ROLE_LOSS_OUTPUT &&
            !oo_is_mutation_output(output))
            oo_refuse_training(a->run,
                               oo_format(a->run->scratch, "%s has a backward pass already",
                                         oo_quoted(a->run->scratch, a->second->file)),
                               "append the forward model, and run joint after that");
    }
}

/* Connecting. */

static _Noreturn void refuse_unknown_input(const oo_appending *a, const char *name)
{
    oo_arena *arena = a->run->scratch;
    const oo_values inputs = a->second->graph->inputs;
    const char **names = OO_NEW_ARRAY(arena, const char *, inputs.count);
    for (int i = 0; i < inputs.count; i++)
        names[i] = inputs.items[i]->name;
    const char *nearest = oo_nearest(arena, name, names, inputs.count);
    oo_refuse_training(a->run,
                       oo_format(arena, "%s has no input %s", oo_quoted(arena, a->second->file),
                                 oo_quoted(arena, name)),
                       nearest ? oo_format(arena, "did you mean %s?", nearest) : NULL);
}

static void connect_input(oo_appending *a, const oo_argument *argument)
{
    oo_run *run = a->run;
    oo_arena *arena = run->scratch;
    oo_value *input = oo_input_named(a->second->graph, argument->key);
    if (!input)
        refuse_unknown_input(a, argument->key);
    if (oo_map_get_pointer(&a->feeds, input))
        oo_fail(run->ctx, OO_ERROR_USAGE, "append takes %s only once",
                oo_quoted(arena, argument->key));
    oo_value *source = oo_select_value(run, argument);
    const oo_type *given = oo_described_type(source), *wanted = input->input->type;
    if (oo_types_contradict(given, wanted))
        oo_refuse_training(run,
                           oo_format(arena, "%s is %s, but the input %s of %s is %s",
                                     oo_quoted(arena, source->name), oo_type_text(arena, given),
                                     oo_quoted(arena, input->name),
                                     oo_quoted(arena, a->second->file),
                                     oo_type_text(arena, wanted)),
                           NULL);
    *oo_map_pointer_slot(&a->feeds, input) = source;
}

static void connect_inputs(oo_appending *a)
{
    oo_run *run = a->run;
    for (int i = 0; i < run->argument_count; i++) {
        const oo_argument *argument = &run->arguments[i];
        if (argument->key_is_free ||
            (oo_same_text(argument->key, "prefix") && oo_input_named(a->second->graph, "prefix")))
            connect_input(a, argument);
        else if (oo_same_text(argument->key, "prefix"))
            a->prefix = argument->text;
    }
    const oo_values inputs = a->second->graph->inputs;
    for (int i = 0; i < inputs.count; i++)
        if (oo_map_get_pointer(&a->feeds, inputs.items[i]))
            return;
    oo_warn(run->ctx, "append: no value feeds %s; connect its inputs with INPUT=VALUE",
            oo_quoted(run->scratch, a->second->file));
}

/* A runtime checked the input's fixed sizes, which the second model may have built into its
 * arithmetic. Where the source may have others, the run must still fail. */
static oo_value *guarded(const oo_appending *a, oo_builder *b, oo_value *source,
                         const oo_value *input)
{
    const oo_type *given = oo_described_type(source);
    OO_VEC(int64_t) axes = {0}, sizes = {0};
    for (int axis = 0; axis < oo_rank(input); axis++) {
        int64_t size = oo_static_dim(input, axis);
        if (size < 0 || (given && axis < given->rank && oo_dim_is(given->dims[axis], size)))
            continue;
        OO_PUSH(b->scratch, &axes, axis);
        OO_PUSH(b->scratch, &sizes, size);
    }
    if (!axes.count)
        return source;
    const char *rule =
        oo_format(b->ctx->arena, "%s must be %s", oo_quoted(b->scratch, source->name),
                  oo_type_text(b->scratch, input->type));
    oo_report(a->run, "append: %s fixes sizes that the model leaves open, so %s in every run",
              oo_quoted(b->scratch, a->second->file), rule);
    oo_value *actual = oo_build_dims(b, source, (oo_ints){axes.items, axes.count});
    oo_value *fits =
        OO_EMIT(b, Equal, actual, oo_build_ints(b, (oo_ints){sizes.items, sizes.count}));
    oo_value *one = oo_build_assertion(b, OO_EMIT(b, Not, fits), rule);
    return OO_EMIT(b, Gather, oo_build_unsqueeze(b, source, OO_INTS(0)),
                   OO_EMIT(b, Sub, one, oo_build_int(b, 1)));
}

/* Copying. */

static void copy_inputs(const oo_appending *a, oo_builder *b, oo_cloner *cloner)
{
    const oo_values inputs = a->second->graph->inputs;
    for (int i = 0; i < inputs.count; i++) {
        oo_value *input = inputs.items[i];
        oo_value *source = oo_map_get_pointer(&a->feeds, input);
        if (source && oo_rank(source) < 0 && oo_rank(input) >= 0 && !source->info)
            oo_ensure_info(source)->type =
                oo_tensor_type(b->ctx, oo_dtype_of(input), oo_rank(input), NULL);
        oo_clone_bind(cloner, input,
                      source ? guarded(a, b, source, input) : oo_clone_input(input, b->graph));
    }
}

static void copy_outputs(const oo_appending *a, oo_builder *b, oo_cloner *cloner)
{
    const oo_graph *second = a->second->graph;
    int first_new = b->graph->outputs.count;
    for (int i = 0; i < second->outputs.count; i++) {
        const oo_output *output = second->outputs.items[i];
        oo_value *theirs = output->use.value, *value = oo_clone_lookup(cloner, theirs);
        if (oo_map_get_pointer(&a->feeds, theirs) && !oo_same_text(value->name, theirs->name)) {
            value = oo_build_node(b, OO_OP_Identity, OO_NO_ATTRS, &value, 1, 1)->outputs[0];
            value->name = theirs->name;
            oo_clone_bind(cloner, theirs, value);
        }
        oo_add_output(b->graph, value, NULL)->info = output->info;
    }
    oo_prefer_outputs(b->graph, first_new);
}

/* Weights. What each is depends on the whole model, so each is judged before the models meet. */

static oo_weight_survey survey_second(const oo_appending *a)
{
    oo_model *second = a->second;
    oo_weight_survey survey = oo_survey_weights(a->run->scratch, second);
    for (int i = 0; i < survey.stored.count; i++) {
        oo_value *weight = survey.stored.items[i];
        if (survey.kinds[weight->id] != OO_WEIGHT_PARAMETER)
            continue;
        if (weight->initializer) /* so that a pass which freezes it knows that it is new */
            oo_mark_weight(weight, OO_MARK_PARAMETER);
        oo_names names = oo_module_names_of(&survey.module, weight);
        if (names.count && oo_is_folded(weight))
            oo_keep_module_name(weight,
                                oo_format(a->run->scratch, "%s%s", a->prefix, names.items[0]));
    }
    oo_forget_exported_module(second);
    return survey;
}

static void keep_kinds(const oo_weight_survey *before, const oo_cloner *cloner,
                       const oo_weight_survey *now)
{
    for (int i = 0; i < before->stored.count; i++) {
        oo_value *old = before->stored.items[i], *weight = oo_clone_lookup(cloner, old);
        if (oo_same_text(weight->name, old->name) && weight->graph->model == now->model)
            oo_restore_weight_kind(weight, now->kinds[weight->id], before->kinds[old->id]);
    }
}

static void append(oo_run *run)
{
    oo_model *model = run->model;
    oo_appending a = {.run = run,
                      .second = oo_load_second_file(run->ctx, oo_option_text(run, "file", NULL)),
                      .prefix = "",
                      .feeds = {.arena = run->scratch}};
    refuse_backward_pass(&a);
    oo_align_versions(&a);
    oo_infer_model(a.second);
    oo_reveal_weights(a.second, OO_HIDDEN_BY_EXPORTER);
    oo_assign_names(a.second);
    oo_assign_names(model);
    oo_infer_model(model);
    connect_inputs(&a);
    oo_weight_survey ours = oo_survey_weights(run->scratch, model), theirs = survey_second(&a);
    oo_separate_names(&a);
    oo_separate_sizes(&a);
    oo_append_functions(&a);

    oo_builder b = oo_builder_new(run->scratch, model->graph, NULL);
    oo_cloner cloner = oo_cloner_new(run->scratch);
    copy_inputs(&a, &b, &cloner);
    oo_clone_body(&cloner, a.second->graph, model->graph, NULL);
    copy_outputs(&a, &b, &cloner);
    oo_builder_commit(&b);
    oo_assign_names(model);
    oo_invalidate_inference(model);
    oo_infer_model(model);

    oo_weight_survey joined = oo_survey_weights(run->scratch, model);
    keep_kinds(&ours, &cloner, &joined);
    keep_kinds(&theirs, &cloner, &joined);
    if (model->has_signature || a.second->has_signature)
        oo_order_interface(model);
}

const oo_pass oo_pass_append = {
    .name = "append",
    .summary = "join a second model, such as a loss or a new head",
    .details =
        "INPUT=VALUE feeds an input of the second model from any value of the first. Its other\n"
        "inputs, its outputs and its weights are added under their own names, and loss and joint\n"
        "then default to its first float output. The older of the two opsets is converted.\n"
        "Quote an input that is called file: \"file\"=logits.",
    .options =
        (const oo_option[]){
            {.name = "file",
             .kind = OO_OPTION_TEXT,
             .required = true,
             .summary = "the second model, binary or text"},
            {.name = "prefix",
             .kind = OO_OPTION_TEXT,
             .summary = "text to put before the names of all its values"},
            {.name = "*", .kind = OO_OPTION_NAME, .repeats = true, .summary = "INPUT=VALUE"},
            {0},
        },
    .run = append,
    .weights = OO_REWRITES_OR_ADDS_WEIGHTS,
};
