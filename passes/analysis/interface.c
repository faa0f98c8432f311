#include "passes/analysis/interface.h"

#include "ir/graph/edit.h"
#include "ir/graph/signature.h"

#define PREFERRED_KEY "onnxopt.appended"

void oo_expose_input(oo_value *value, oo_role role)
{
    if (!value->input) {
        oo_make_input(value, value->type);
        value->input->notes = value->info ? value->info->notes : NULL;
        value->info = NULL;
    }
    value->input->role = role;
}

void oo_conceal_input(oo_value *value)
{
    if (!value->info && value->input->notes) /* the exporter's marks outlive the input */
        *oo_ensure_info(value) =
            (oo_info){.type = value->input->type, .notes = value->input->notes};
    oo_remove_input(value);
}

oo_output *oo_add_named_output(oo_builder *b, oo_map *taken, const char *name, oo_value *value,
                               const oo_type *type)
{
    if (value->name && value->producer) { /* it keeps its own name */
        bool sharing = b->share_nodes;
        b->share_nodes = false;
        value = oo_build_node(b, OO_OP_Identity, OO_NO_ATTRS, &value, 1, 1)->outputs[0];
        b->share_nodes = sharing;
    }
    oo_output *output = oo_build_output(b, value);
    output->use.value->name = oo_claim_name(taken, name, output->use.value);
    output->info.type = type;
    return output;
}

bool oo_is_preferred_output(const oo_output *output)
{
    return oo_notes_get(output->info.notes, PREFERRED_KEY);
}

oo_outputs oo_outputs_by_preference(oo_arena *arena, const oo_graph *graph)
{
    oo_outputs outputs = {0};
    for (int preferred = 1; preferred >= 0; preferred--)
        for (int i = 0; i < graph->outputs.count; i++)
            if (oo_is_preferred_output(graph->outputs.items[i]) == preferred &&
                !oo_is_mutation_output(graph->outputs.items[i]))
                OO_PUSH(arena, &outputs, graph->outputs.items[i]);
    return outputs;
}

void oo_prefer_outputs(oo_graph *graph, int first)
{
    bool settled = false; /* they come from a model that has its own preference */
    for (int i = first; i < graph->outputs.count; i++)
        settled |= oo_is_preferred_output(graph->outputs.items[i]);
    for (int i = 0; i < (settled ? first : graph->outputs.count); i++) {
        oo_output *output = graph->outputs.items[i];
        if (oo_is_preferred_output(output) != (i >= first))
            output->info.notes = oo_notes_with(oo_graph_ctx(graph), output->info.notes,
                                               PREFERRED_KEY, i >= first ? "true" : NULL);
    }
}

enum {
    RANKS = 8
};

static int input_rank(const oo_value *input)
{
    switch (input->input->role) {
    case OO_ROLE_PARAMETER:
        return 0;
    case OO_ROLE_BUFFER:
        return 1;
    case OO_ROLE_CONSTANT:
        return 2;
    case OO_ROLE_SEED:
        return 4;
    case OO_ROLE_OPTIMIZER_STATE:
        return 5;
    default:
        return 3;
    }
}

static int output_rank(const oo_output *output)
{
    switch (output->info.role) {
    case OO_ROLE_BUFFER_MUTATION:
        return 0;
    case OO_ROLE_USER_INPUT_MUTATION:
        return 1;
    case OO_ROLE_GRADIENT_TO_PARAMETER:
        return 3;
    case OO_ROLE_GRADIENT_TO_USER_INPUT:
        return 4;
    case OO_ROLE_PARAMETER_MUTATION:
        return 5;
    case OO_ROLE_OPTIMIZER_STATE:
        return 6;
    case OO_ROLE_SAVED:
        return 7;
    default:
        return 2;
    }
}

void oo_order_interface(oo_model *model)
{
    oo_graph *graph = model->graph;
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_value **inputs =
        oo_memdup(scratch, graph->inputs.items, graph->inputs.count * sizeof(oo_value *));
    oo_output **outputs =
        oo_memdup(scratch, graph->outputs.items, graph->outputs.count * sizeof(oo_output *));
    for (int rank = 0, next_input = 0, next_output = 0; rank < RANKS; rank++) {
        for (int i = 0; i < graph->inputs.count; i++)
            if (input_rank(inputs[i]) == rank)
                graph->inputs.items[next_input++] = inputs[i];
        for (int i = 0; i < graph->outputs.count; i++)
            if (output_rank(outputs[i]) == rank)
                graph->outputs.items[next_output++] = outputs[i];
    }
    oo_arena_close(scratch);
    model->has_signature = true;
}

void oo_drop_idle_signature(oo_model *model)
{
    const oo_graph *graph = model->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_role role = graph->inputs.items[i]->input->role;
        if (role != OO_ROLE_NONE && role != OO_ROLE_USER_INPUT)
            return;
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_role role = graph->outputs.items[i]->info.role;
        if (role != OO_ROLE_NONE && role != OO_ROLE_USER_OUTPUT)
            return;
    }
    if (model->has_signature)
        model->notes = oo_notes_with(model->ctx, model->notes, OO_SIGNATURE_KEY, NULL);
    model->has_signature = false;
}
