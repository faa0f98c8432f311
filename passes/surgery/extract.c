/* Cut out the part of the main graph that lies between named values. */
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "passes/analysis/named_values.h"
#include "passes/manager/pass.h"

/* In the order that the user named them. */
static oo_values select_ends(const oo_run *run, const char *key, oo_values indexed)
{
    oo_values all = oo_nameable_values(run->scratch, run->model->graph, indexed);
    const char **names = OO_NEW_ARRAY(run->scratch, const char *, all.count);
    for (int i = 0; i < all.count; i++)
        names[i] = all.items[i]->name;
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, all.count);
    bool *taken = OO_NEW_ARRAY(run->scratch, bool, run->model->value_count);
    oo_values ends = {0};
    for (int at = 0; oo_argument_at(run, key, at); at++) {
        const oo_argument *argument = oo_argument_at(run, key, at);
        bool by_index = argument->is_integer && !argument->quoted;
        oo_select(run, argument, by_index ? key : "value", names,
                  by_index ? indexed.count : all.count, chosen);
        for (int i = 0; i < all.count; i++) {
            if (!chosen[i] || taken[all.items[i]->id])
                continue;
            taken[all.items[i]->id] = true;
            OO_PUSH(run->scratch, &ends, all.items[i]);
        }
    }
    return ends;
}

static bool is_complete(const oo_type *type)
{
    if (!type || type->kind == OO_TYPE_UNSET)
        return false;
    return type->kind != OO_TYPE_TENSOR ||
           (type->dtype != OO_UNDEFINED && type->rank != OO_UNRANKED);
}

static const oo_type *interface_type(const oo_run *run, const oo_value *value)
{
    if (is_complete(value->type))
        return value->type;
    if (value->info && is_complete(value->info->type))
        return value->info->type;
    oo_raise(run->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message = oo_format(run->scratch, "cannot cut at %s",
                                      oo_quoted(run->scratch, value->name)),
                 .why = "its type or rank is not known, and a model's inputs and outputs need both",
                 .hint = "cut at a neighbouring value, or declare this one in value_info",
             });
}

static void set_outputs(const oo_run *run, oo_values outputs)
{
    oo_graph *graph = run->model->graph;
    oo_map declared = {.arena = run->scratch};
    for (int i = graph->outputs.count - 1; i >= 0; i--) {
        oo_output *output = graph->outputs.items[i];
        *oo_map_pointer_slot(&declared, output->use.value) = &output->info;
        oo_remove_output(graph, i);
    }
    for (int i = 0; i < outputs.count; i++) {
        oo_value *value = outputs.items[i];
        const oo_info *old = oo_map_get_pointer(&declared, value);
        oo_output *output =
            oo_add_output(graph, value, old ? old->type : interface_type(run, value));
        if (old)
            output->info = *old;
    }
}

/* Returns the input that stands for the value from now on. */
static oo_value *cut_at(const oo_run *run, oo_value *value)
{
    if (!value->producer) {
        if (!value->input)
            oo_make_input(value, interface_type(run, value));
        if (value->sparse_initializer)
            oo_set_sparse_initializer(value, NULL);
        oo_set_initializer(value, NULL);
        return value;
    }
    oo_value *input = oo_add_input(value->graph, value->name, interface_type(run, value));
    OO_FOR_EACH_USE (use, value)
        oo_redirect_use(use, input);
    value->name = NULL; /* its node may live on for another output */
    value->info = NULL;
    return input;
}

/* The named inputs come first, then the others that are still needed. Returns the dropped names. */
static oo_map settle_inputs(const oo_run *run, oo_values named)
{
    oo_graph *graph = run->model->graph;
    oo_map dropped = {.arena = run->scratch};
    bool *is_named = OO_NEW_ARRAY(run->scratch, bool, run->model->value_count);
    for (int i = 0; i < named.count; i++)
        is_named[named.items[i]->id] = true;
    for (int i = graph->inputs.count - 1; i >= 0; i--) {
        oo_value *input = graph->inputs.items[i];
        if (is_named[input->id] || input->uses || input->pinned)
            continue;
        *oo_map_name_slot(&dropped, input->name) = input;
        oo_remove_input(input);
    }
    oo_values ordered = {0};
    for (int i = 0; i < named.count; i++)
        OO_PUSH(run->scratch, &ordered, named.items[i]);
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        if (is_named[input->id])
            continue;
        OO_PUSH(run->scratch, &ordered, input);
        oo_role role = input->input->role;
        if (named.count && !input->initializer &&
            (role == OO_ROLE_NONE || role == OO_ROLE_USER_INPUT))
            oo_warn(run->ctx, "the extracted graph also needs the input %s",
                    oo_quoted(run->scratch, input->name));
    }
    for (int i = 0; i < ordered.count; i++)
        graph->inputs.items[i] = ordered.items[i];
    return dropped;
}

static void forget_dropped_target(oo_info *info, const oo_map *dropped)
{
    if (info->target && oo_map_get_name(dropped, info->target)) {
        info->role = OO_ROLE_NONE;
        info->target = NULL;
    }
}

static void extract(oo_run *run)
{
    oo_graph *graph = run->model->graph;
    if (run->argument_count == 0)
        oo_fail(run->ctx, OO_ERROR_USAGE, "extract needs input= or output=");
    oo_assign_names(run->model);
    oo_values old_outputs = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        OO_PUSH(run->scratch, &old_outputs, graph->outputs.items[i]->use.value);
    oo_values inputs = select_ends(run, "input", graph->inputs);
    oo_values outputs = select_ends(run, "output", old_outputs);

    if (outputs.count)
        set_outputs(run, outputs);
    for (int i = 0; i < inputs.count; i++)
        inputs.items[i] = cut_at(run, inputs.items[i]);
    OO_FOR_EACH_NODE_REVERSED (node, graph)
        if (oo_node_is_dead(node))
            oo_remove_and_prune(node);
    oo_map dropped = settle_inputs(run, inputs);
    OO_FOR_EACH_INITIALIZER (value, graph)
        oo_prune_value(value);
    for (int i = 0; i < graph->inputs.count; i++)
        forget_dropped_target(graph->inputs.items[i]->input, &dropped);
    for (int i = 0; i < graph->outputs.count; i++)
        forget_dropped_target(&graph->outputs.items[i]->info, &dropped);
}

const oo_pass oo_pass_extract = {
    .name = "extract",
    .summary = "cut out the graph between named values",
    .details =
        "Without output= the outputs stay. Inputs that the result does not need are dropped.\n"
        "An index counts the model's own inputs or outputs.",
    .options =
        (const oo_option[]){
            {.name = "input",
             .kind = OO_OPTION_NAME,
             .summary = "a value that becomes an input",
             .repeats = true},
            {.name = "output",
             .kind = OO_OPTION_NAME,
             .summary = "a value that becomes an output",
             .repeats = true},
            {0},
        },
    .run = extract,
};
