#include "passes/training/graph_ports.h"

#include "base/strings.h"
#include "ir/graph/signature.h"
#include "passes/analysis/named_values.h"

void oo_refuse_training(const oo_run *run, const char *message, const char *hint)
{
    oo_raise(run->ctx,
             (oo_diagnostic){.status = OO_ERROR_PASS,
                             .message = oo_format(run->scratch, "%s: %s", run->pass->name, message),
                             .hint = hint});
}

void oo_check_option_applies(const oo_run *run, const char *key, bool applies)
{
    if (!applies && oo_argument_at(run, key, 0))
        oo_fail(run->ctx, OO_ERROR_USAGE, "%s: %s= does not apply to kind=%s", run->pass->name, key,
                oo_option_text(run, "kind", ""));
}

oo_values oo_output_values(oo_arena *arena, const oo_graph *graph)
{
    oo_values values = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        OO_PUSH(arena, &values, graph->outputs.items[i]->use.value);
    return values;
}

oo_outputs oo_require_float_outputs(const oo_run *run)
{
    oo_outputs all = oo_outputs_by_preference(run->scratch, run->model->graph), floats = {0};
    for (int i = 0; i < all.count; i++) {
        const oo_type *type = oo_described_type(all.items[i]->use.value);
        if (type && type->kind == OO_TYPE_TENSOR && oo_dtype_is_differentiable(type->dtype))
            OO_PUSH(run->scratch, &floats, all.items[i]);
    }
    if (!floats.count)
        oo_refuse_training(run, "the model has no float output", NULL);
    return floats;
}

oo_map oo_mutated_names(oo_arena *arena, const oo_graph *graph)
{
    oo_map names = {.arena = arena};
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_output *output = graph->outputs.items[i];
        if (oo_is_mutation_output(output) && output->info.target)
            *oo_map_name_slot(&names, output->info.target) = output;
    }
    return names;
}

int oo_select_one(const oo_run *run, const oo_argument *argument, const char *what,
                  oo_values values)
{
    const char **names = OO_NEW_ARRAY(run->scratch, const char *, values.count);
    for (int i = 0; i < values.count; i++)
        names[i] = values.items[i]->name;
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, values.count);
    oo_select(run, argument, what, names, values.count, chosen);
    int found = -1;
    for (int i = 0; i < values.count; i++) {
        if (chosen[i] && found < 0)
            found = i;
        else if (chosen[i] && values.items[i] != values.items[found])
            oo_refuse_training(run,
                               oo_format(run->scratch, "%s=%s matches both %s and %s",
                                         argument->key, argument->text,
                                         oo_quoted(run->scratch, names[found]),
                                         oo_quoted(run->scratch, names[i])),
                               "name one");
    }
    if (found < 0)
        oo_fail(run->ctx, OO_ERROR_INTERNAL, "a selection that matches nothing must have failed");
    return found;
}

oo_value *oo_select_value(const oo_run *run, const oo_argument *argument)
{
    const oo_graph *graph = run->model->graph;
    oo_values values = oo_output_values(run->scratch, graph);
    if (!argument->is_integer)
        values = oo_nameable_values(run->scratch, graph, values);
    return values
        .items[oo_select_one(run, argument, argument->is_integer ? "output" : "value", values)];
}

void oo_add_update(oo_builder *b, oo_map *taken, const oo_value *target, oo_value *value,
                   oo_role role, const oo_type *type)
{
    oo_output *output =
        oo_add_named_output(b, taken, oo_format(b->scratch, "%s.new", target->name), value, type);
    output->info.role = role;
    output->info.target = target->name;
}
