#include "passes/autodiff/joint_options.h"

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "passes/analysis/interface.h"
#include "passes/analysis/named_values.h"
#include "passes/autodiff/gradient_flow.h"
#include "passes/autodiff/quantized_levels.h"

static _Noreturn void refuse(const oo_run *run, const char *message, const char *hint)
{
    oo_raise(run->ctx, (oo_diagnostic){.status = OO_ERROR_PASS, .message = message, .hint = hint});
}

void oo_refuse_without_gradient(const oo_run *run, const oo_argument *argument,
                                const oo_value *value)
{
    refuse(run,
           oo_format(run->scratch, "joint: %s=%s: %s is %s, and only dense floats have gradients",
                     argument->key, argument->text, oo_quoted(run->scratch, value->name),
                     oo_type_text(run->scratch, value->type)),
           NULL);
}

static const char **names_of(oo_arena *arena, oo_values values)
{
    const char **names = OO_NEW_ARRAY(arena, const char *, values.count);
    for (int i = 0; i < values.count; i++)
        names[i] = values.items[i]->name;
    return names;
}

/* Like oo_select, but a glob passes over what has no gradient, and naming only such is an error. */
static void select_differentiable(const oo_run *run, const oo_argument *argument, const char *what,
                                  oo_values values, bool *chosen)
{
    bool *named = OO_NEW_ARRAY(run->scratch, bool, values.count);
    oo_select(run, argument, what, names_of(run->scratch, values), values.count, named);
    const oo_value *unfit = NULL;
    bool any = false;
    for (int i = 0; i < values.count; i++) {
        if (named[i] && oo_carries_gradient(values.items[i]) &&
            !values.items[i]->sparse_initializer)
            any = chosen[i] = true;
        else if (named[i])
            unfit = values.items[i];
    }
    if (!any && unfit)
        oo_refuse_without_gradient(run, argument, unfit);
}

static bool *select_outputs(oo_run *run, const char *key)
{
    const oo_graph *graph = run->model->graph;
    oo_values outputs = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        OO_PUSH(run->scratch, &outputs, graph->outputs.items[i]->use.value);
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, outputs.count);
    for (int i = 0; oo_argument_at(run, key, i); i++)
        select_differentiable(run, oo_argument_at(run, key, i), "output", outputs, chosen);
    return chosen;
}

oo_output *oo_choose_loss(oo_run *run)
{
    const oo_graph *graph = run->model->graph;
    const oo_argument *given = oo_argument_at(run, "loss", 0);
    const bool *chosen = select_outputs(run, "loss");
    oo_output *loss = NULL;
    oo_outputs defaults = oo_outputs_by_preference(run->scratch, graph);
    for (int i = 0; !given && i < defaults.count; i++)
        if (oo_carries_gradient(defaults.items[i]->use.value))
            return defaults.items[i];
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_output *output = graph->outputs.items[i];
        if (given && chosen[i] && loss)
            refuse(run,
                   oo_format(run->scratch, "joint: loss=%s matches several outputs", given->text),
                   "name one, and the others with seed=");
        if (chosen[i])
            loss = output;
    }
    if (!loss)
        refuse(run, "joint: the model has no float output to differentiate", NULL);
    return loss;
}

bool *oo_choose_seeded(oo_run *run)
{
    return select_outputs(run, "seed");
}

void oo_mark_detached(oo_run *run)
{
    if (!oo_argument_at(run, "detach", 0))
        return;
    oo_values all = oo_nested_values(run->scratch, run->model->graph);
    oo_values detached = oo_select_values(run, "detach", "value", all);
    const oo_notes *mark = oo_notes_with(run->ctx, NULL, OO_DETACH_KEY, "1");
    for (int i = 0; i < detached.count; i++) {
        oo_value *value = detached.items[i];
        if (!oo_carries_gradient(value) && !oo_has_level_type(value))
            continue;
        oo_builder b =
            oo_builder_new(run->scratch, value->graph,
                           value->producer ? value->producer->next : value->graph->first);
        b.notes = mark;
        oo_node *stop = oo_build_node(&b, OO_OP_Identity, OO_NO_ATTRS, &value, 1, 1);
        if (value->producer) {
            oo_replace_value(value, stop->outputs[0]);
        } else {
            OO_FOR_EACH_USE (use, value)
                if (use->node)
                    oo_redirect_use(use, stop->outputs[0]);
        }
        oo_set_input(stop, 0, value);
    }
    oo_infer_model(run->model);
}

static void remove_marks(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph) {
        if (!oo_is_detach_mark(node))
            continue;
        oo_value *value = oo_input(node, 0);
        oo_replace_node(node, &value, 1);
    }
}

void oo_unmark_detached(oo_run *run)
{
    if (oo_argument_at(run, "detach", 0))
        oo_visit_graphs(run->model->graph, remove_marks, NULL);
}
